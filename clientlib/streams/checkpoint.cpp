#include "clientlib/streams/checkpoint.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <sstream>

#include "clientlib/core/states.hpp"
#include "proto/model/cf.hpp"

namespace millrace::client {
namespace {

using proto::concat;
using proto::fail;

constexpr std::string_view version_attribute = "millrace_checkpoint_version";
constexpr std::int32_t checkpoint_version = 2;

// The bits of each field's number in the attribute `progress`.
constexpr std::int64_t sampled_bit = 1;
constexpr std::int64_t skipping_bit = 2;

// Throws unless the attribute has `count` numbers from 0 to the latest time.
std::vector<std::int64_t> numbers_in(const Attributes& owner, std::string_view name, std::size_t count) {
  std::vector<std::int64_t> numbers = owner.attribute(name).as<std::int64_t>();
  const auto is_wrong = [](std::int64_t number) { return number < 0 || number > proto::latest_time; };
  if (numbers.size() != count || std::ranges::any_of(numbers, is_wrong)) {
    fail(ErrorCode::bad_file, "its attribute '", name, "' is damaged");
  }
  return numbers;
}

void define_stream(File& file, const std::string& name, Stream& stream) {
  const StreamPosition at = stream.position();
  const RecordDigests known = stream.digests_of_last_record();
  std::vector<std::int64_t> counts;
  std::vector<std::int64_t> progress;
  std::vector<std::int64_t> digests;
  std::string grids;
  std::string units;
  std::vector<double> packing;
  std::string sampling;
  std::vector<std::int64_t> inner;
  for (std::size_t i = 0; i < stream.outputs().size(); ++i) {
    const OutputVariable& output = stream.outputs()[i];
    const FieldProgress& field = stream.progress()[i];
    const Accumulator::Counts own = output.accumulator ? output.accumulator->counts() : Accumulator::Counts();
    counts.insert(counts.end(), {own.samples, own.step_us});
    progress.push_back((field.was_sampled ? sampled_bit : 0) + (field.skips_window ? skipping_bit : 0));
    digests.push_back(known.contains(output.definition.name) ? known.at(output.definition.name) : 0);
    grids += describe_grid(output.model_grid()) + "\n";
    sampling += concat(std::quoted(sampling_of(output)), "\n");
    const Accumulator::Counts of = output.inner ? output.inner->accumulator.counts() : Accumulator::Counts();
    const proto::Moment start = output.inner ? output.inner->clock.window_start() : proto::Moment();
    inner.insert(inner.end(), {of.samples, of.step_us, start.time, start.step});
    units += concat(std::quoted(proto::text_of(output.source.attributes, "units")), "\n");
    std::ranges::copy(packing_of(output), std::back_inserter(packing));
  }
  Variable variable = file.add_variable<std::int32_t>(name);
  variable.set_attribute("name", stream.definition().name);
  variable.set_attribute("definition", canonical_text(stream.definition()));
  variable.set_attribute("position",
                         std::array{at.window_start.time, at.window_start.step, at.file_start.time,
                                    at.file_start.step, at.records, at.windows});
  if (at.last_end) {
    variable.set_attribute("last_end", *at.last_end);
  }
  variable.set_attribute("counts", counts);
  variable.set_attribute("grids", grids);
  variable.set_attribute("field_units", units);
  variable.set_attribute("packing", packing);
  variable.set_attribute("progress", progress);
  variable.set_attribute("digests", digests);
  variable.set_attribute("sampling", sampling);
  variable.set_attribute("inner", inner);
}

// The reverse of canonical_text(), for the keys that a statistic depends on.
void read_definition(SavedStream& saved) {
  std::istringstream text(saved.definition);
  for (std::string key; text >> key;) {
    std::string value;
    if (key == "file" || key == "regrid" || key == "region" || key == "field") {
      text >> std::quoted(value);
    }
    if (key == "region") {
      text >> saved.region[value].begin >> saved.region[value].end;
    } else if (key == "field") {
      proto::StreamVariable& field = saved.fields.emplace_back().definition;
      field.name = value;
      text >> std::quoted(field.from) >> std::quoted(field.weight) >> value;
      field.operation = proto::parse_operation(value);
    }
    std::string rest;
    std::getline(text, rest);
    saved.regrids = saved.regrids || (key == "regrid" && !value.empty());
    saved.anchored_at_start = saved.anchored_at_start || (key == "anchor" && rest == " start");
    if (key == "every" && !rest.empty()) {
      saved.every = rest.substr(1);
    }
  }
}

// A run that wrote version 1 had stored every field in every window.
SavedStream read_stream(const Variable& variable, std::int64_t version) {
  const std::vector<std::int64_t> at = numbers_in(variable, "position", 6);
  SavedStream saved{.name = variable.attribute("name").text(),
                    .definition = variable.attribute("definition").text(),
                    .position = {.window_start = {.time = at[0], .step = at[1]},
                                 .file_start = {.time = at[2], .step = at[3]},
                                 .records = at[4],
                                 .windows = at[5]}};
  read_definition(saved);
  const std::size_t fields = saved.fields.size();
  std::vector<std::int64_t> progress(fields, saved.position.windows > 0 ? sampled_bit : 0);
  std::vector<std::int64_t> digests(fields);
  std::vector<std::int64_t> inner(4 * fields);
  std::istringstream units;
  std::istringstream sampling;
  if (version > 1) {
    progress = numbers_in(variable, "progress", fields);
    digests = numbers_in(variable, "digests", fields);
    units.str(variable.attribute("field_units").text());
  }
  if (variable.has_attribute("sampling")) {
    sampling.str(variable.attribute("sampling").text());
    inner = numbers_in(variable, "inner", inner.size());
  }
  const std::vector<double> packing =
      variable.has_attribute("packing") ? variable.attribute("packing").as<double>() : std::vector<double>();
  if (variable.has_attribute("last_end")) {
    saved.position.last_end = numbers_in(variable, "last_end", 1).front();
  } else if (version == 1 && saved.position.windows > 0) {
    saved.position.last_end = saved.position.window_start.time;
  }
  const std::vector<std::int64_t> counts = numbers_in(variable, "counts", 2 * fields);
  std::istringstream grids(variable.attribute("grids").text());
  for (std::size_t i = 0; i < fields; ++i) {
    SavedStream::Field& field = saved.fields[i];
    field.arrays = concat(variable.name(), "_field", i, "_");
    field.counts = {.samples = counts[2 * i], .step_us = counts[2 * i + 1]};
    std::getline(grids, field.grid);
    units >> std::quoted(field.units);
    sampling >> std::quoted(field.sampling);
    field.inner_counts = {.samples = inner[4 * i], .step_us = inner[4 * i + 1]};
    field.inner_start = {.time = inner[4 * i + 2], .step = inner[4 * i + 3]};
    if (FieldPacking own{}; packing.size() == own.size() * fields) {
      std::copy_n(&packing[own.size() * i], own.size(), own.begin());
      field.packing = own;
    }
    field.was_sampled = (progress[i] & sampled_bit) != 0;
    field.skips_window = (progress[i] & skipping_bit) != 0;
    if (digests[i] != 0) {
      saved.digests[field.definition.name] = digests[i];
    }
  }
  return saved;
}

std::int64_t version_of(const File& file) {
  if (!file.has_attribute(version_attribute)) {
    fail(ErrorCode::bad_file, "it is not a checkpoint of streams");
  }
  const std::int64_t version = numbers_in(file, version_attribute, 1).front();
  if (version < 1 || version > checkpoint_version) {
    fail(ErrorCode::unsupported, "it has version ", version, ", and this release reads versions 1 to ",
         checkpoint_version);
  }
  return version;
}

void read_times(const File& file, StreamContext& context, std::optional<std::int64_t> start) {
  const proto::Calendar& calendar = context.calendar;
  if (const std::string stored = file.attribute("calendar").text(); stored != calendar.name()) {
    fail(ErrorCode::invalid, "it has the calendar ", stored, ", but the model has ", calendar.name());
  }
  context.origin = calendar.parse(file.attribute("first_start").text());
  context.now = {.time = calendar.parse(file.attribute("time").text()),
                 .step = numbers_in(file, "step", 1).front()};
  if (file.has_attribute("time_remainder")) {
    const std::vector<double> remainder = file.attribute("time_remainder").as<double>();
    if (remainder.size() != 1 || !(std::abs(remainder.front()) <= 1)) {
      fail(ErrorCode::bad_file, "its attribute 'time_remainder' is damaged");
    }
    context.now.remainder = remainder.front();
  }
  if (start && *start != context.now.time) {
    fail(ErrorCode::invalid, "it is of ", calendar.format(context.now.time), ", but the run starts at ",
         calendar.format(*start));
  }
}

// The arrays that the output's accumulators have in use, by the ends of their names.
std::vector<std::pair<std::string, Output>> arrays_of(OutputVariable& output) {
  std::vector<std::pair<std::string, Output>> all;
  const auto add = [&](std::string_view prefix, Accumulator& accumulator) {
    for (const auto& [kind, array] : accumulator.arrays()) {
      all.emplace_back(concat(prefix, kind), array);
    }
  };
  if (output.accumulator) {
    add("", *output.accumulator);
  }
  if (output.inner) {
    add("inner_", output.inner->accumulator);
  }
  return all;
}

// Calls `visit(name, output, array)` for each of the stream's.
template <class Visit>
void for_each_array(const std::string& stream_variable, Stream& stream, Visit visit) {
  for (std::size_t i = 0; i < stream.outputs().size(); ++i) {
    OutputVariable& output = stream.outputs()[i];
    for (const auto& [kind, array] : arrays_of(output)) {
      visit(concat(stream_variable, "_field", i, "_", kind), output, array);
    }
  }
}

}  // namespace

FieldPacking packing_of(const OutputVariable& output) {
  const proto::Packing weight = output.weight != nullptr ? output.weight->packing : proto::Packing();
  return {output.source.packing.scale, output.source.packing.offset, weight.scale, weight.offset};
}

std::string sampling_of(const OutputVariable& output) {
  return output.sampling + output.grid.picked;
}

std::string describe_grid(const ModelGrid& grid) {
  std::string text;
  for (std::size_t d = 0; d < grid.shape.size(); ++d) {
    text += concat(d == 0 ? "" : ", ", grid.dimensions[d], "=", grid.shape[d]);
  }
  return "(" + text + ")";
}

void write_checkpoint(const std::filesystem::path& path, const StreamContext& context,
                      std::deque<Stream>& streams) {
  File file = detail::create_file(context.job, path, proto::FileOptions{.ignore_rules = true});
  file.set_attribute(version_attribute, checkpoint_version);
  file.set_attribute("calendar", context.calendar.name());
  file.set_attribute("first_start", context.calendar.format(context.origin));
  file.set_attribute("time", context.calendar.format(context.now.time));
  file.set_attribute("step", context.now.step);
  if (context.now.remainder != 0) {
    file.set_attribute("time_remainder", context.now.remainder);
  }
  for (std::size_t i = 0; i < streams.size(); ++i) {
    define_stream(file, concat("stream", i), streams[i]);
    for_each_array(concat("stream", i), streams[i],
                   [&](const std::string& name, const OutputVariable& output, const Output& array) {
                     std::vector<Dimension> dimensions;
                     for (const std::int64_t length : output.grid.accumulated.shape()) {
                       const std::string dimension = concat("length", length);
                       dimensions.push_back(file.has_dimension(dimension)
                                                ? file.dimension(dimension)
                                                : file.add_dimension(dimension, length));
                     }
                     file.add_variable(name, array.type, dimensions);
                   });
  }
  for (std::size_t i = 0; i < streams.size(); ++i) {
    for_each_array(
        concat("stream", i), streams[i],
        [&](const std::string& name, const OutputVariable& output, const Output& array) {
          file.variable(name).write(output.grid.accumulated, {array.type, array.data, array.count});
        });
  }
  file.close();
}

CheckpointReader::CheckpointReader(std::filesystem::path path, StreamContext& context,
                                   std::optional<std::int64_t> start)
    : path_(std::move(path)), file_(detail::open_file(context.job, path_, {.read_ahead = true})) {
  try {
    const std::int64_t version = version_of(file_);
    read_times(file_, context, start);
    for (std::size_t i = 0; file_.has_variable(concat("stream", i)); ++i) {
      streams_.push_back(read_stream(file_.variable(concat("stream", i)), version));
    }
  } catch (const Error& error) {
    file_.abandon();
    throw proto::within(description(), error);
  }
}

void CheckpointReader::read_samples(const SavedStream::Field& field, OutputVariable& output) const {
  output.accumulator->restore(field.counts);
  if (output.inner) {
    output.inner->accumulator.restore(field.inner_counts);
  }
  for (const auto& [kind, array] : arrays_of(output)) {
    file_.variable(concat(field.arrays, kind)).read(output.grid.accumulated, array);
  }
}

}  // namespace millrace::client
