#include "clientlib/streams/checkpoint.hpp"

#include <algorithm>
#include <array>
#include <sstream>

#include "clientlib/core/states.hpp"

namespace millrace::client {
namespace {

using proto::concat;
using proto::fail;

constexpr std::string_view version_attribute = "millrace_checkpoint_version";
constexpr std::int32_t checkpoint_version = 1;

std::string describe_grid(const ModelGrid& grid) {
  std::string text;
  for (std::size_t d = 0; d < grid.shape.size(); ++d) {
    text += concat(d == 0 ? "" : ", ", grid.dimensions[d], "=", grid.shape[d]);
  }
  return "(" + text + ")";
}

// Throws unless the attribute has `count` numbers from 0 to the latest time.
std::vector<std::int64_t> numbers_in(const Attributes& owner, std::string_view name, std::size_t count) {
  std::vector<std::int64_t> numbers = owner.attribute(name).as<std::int64_t>();
  const auto is_wrong = [](std::int64_t number) { return number < 0 || number > proto::latest_time; };
  if (numbers.size() != count || std::ranges::any_of(numbers, is_wrong)) {
    fail(ErrorCode::bad_file, "its attribute '", name, "' is damaged");
  }
  return numbers;
}

StreamPosition position_in(const Variable& variable) {
  const std::vector<std::int64_t> at = numbers_in(variable, "position", 6);
  return {.window_start = {.time = at[0], .step = at[1]},
          .file_start = {.time = at[2], .step = at[3]},
          .records = at[4],
          .windows = at[5]};
}

void define_stream(File& file, const std::string& name, Stream& stream) {
  const StreamPosition at = stream.position();
  std::vector<std::int64_t> counts;
  std::string grids;
  for (const OutputVariable& output : stream.outputs()) {
    const Accumulator::Counts own = output.accumulator ? output.accumulator->counts() : Accumulator::Counts();
    counts.insert(counts.end(), {own.samples, own.step_us});
    grids += describe_grid(*output.source.grid) + "\n";
  }
  Variable variable = file.add_variable<std::int32_t>(name);
  variable.set_attribute("name", stream.definition().name);
  variable.set_attribute("definition", canonical_text(stream.definition()));
  variable.set_attribute("position",
                         std::array{at.window_start.time, at.window_start.step, at.file_start.time,
                                    at.file_start.step, at.records, at.windows});
  variable.set_attribute("counts", counts);
  variable.set_attribute("grids", grids);
}

// Calls `visit(name, output, array)` for each array that an accumulator of the stream has in use.
template <class Visit>
void for_each_array(const std::string& stream_variable, Stream& stream, Visit visit) {
  for (std::size_t i = 0; i < stream.outputs().size(); ++i) {
    OutputVariable& output = stream.outputs()[i];
    if (output.accumulator) {
      for (const auto& [kind, array] : output.accumulator->arrays()) {
        visit(concat(stream_variable, "_field", i, "_", kind), output, array);
      }
    }
  }
}

}  // namespace

void write_checkpoint(const std::filesystem::path& path, const StreamContext& context,
                      std::deque<Stream>& streams) {
  File file = detail::create_file(context.job, path, proto::FileOptions{.ignore_rules = true});
  file.set_attribute(version_attribute, checkpoint_version);
  file.set_attribute("calendar", context.calendar.name());
  file.set_attribute("first_start", context.calendar.format(context.origin));
  file.set_attribute("time", context.calendar.format(context.now.time));
  file.set_attribute("step", context.now.step);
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
    : path_(std::move(path)),
      context_(context),
      file_(detail::open_file(context.job, path_, {.read_ahead = true})) {
  try {
    read_times(start);
    for (std::size_t i = 0; file_.has_variable(concat("stream", i)); ++i) {
      unclaimed_[file_.variable(concat("stream", i)).attribute("name").text()] = concat("stream", i);
    }
  } catch (const Error& error) {
    file_.abandon();
    throw proto::within("the checkpoint '" + path_.string() + "'", error);
  }
}

void CheckpointReader::read_times(std::optional<std::int64_t> start) {
  if (!file_.has_attribute(version_attribute)) {
    fail(ErrorCode::bad_file, "it is not a checkpoint of streams");
  }
  if (const std::int64_t version = numbers_in(file_, version_attribute, 1).front();
      version != checkpoint_version) {
    fail(ErrorCode::unsupported, "it has version ", version, ", and this release reads version ",
         checkpoint_version);
  }
  const proto::Calendar& calendar = context_.calendar;
  if (const std::string stored = file_.attribute("calendar").text(); stored != calendar.name()) {
    fail(ErrorCode::invalid, "it has the calendar ", stored, ", but the model has ", calendar.name());
  }
  context_.origin = calendar.parse(file_.attribute("first_start").text());
  context_.now = {.time = calendar.parse(file_.attribute("time").text()),
                  .step = numbers_in(file_, "step", 1).front()};
  if (start && *start != context_.now.time) {
    fail(ErrorCode::invalid, "it is of ", calendar.format(context_.now.time), ", but the run starts at ",
         calendar.format(*start));
  }
}

bool CheckpointReader::restore(Stream& stream) {
  const proto::StreamDefinition& definition = stream.definition();
  const auto found = unclaimed_.extract(definition.name);
  const auto start_afresh = [&](std::string_view why) {
    context_.warn(concat(definition.place(definition.line), why, " the checkpoint '", path_.string(),
                         "', and starts afresh"));
    return false;
  };
  if (!found) {
    return start_afresh(" is not in");
  }
  const Variable variable = file_.variable(found.mapped());
  const auto in_checkpoint = [&](std::uint32_t line, auto work) {
    try {
      work();
    } catch (const Error& error) {
      throw proto::within(definition.place(line) + ": the checkpoint '" + path_.string() + "'", error);
    }
  };
  StreamPosition position;
  in_checkpoint(definition.line, [&] { position = position_in(variable); });
  if (variable.attribute("definition").text() != canonical_text(definition)) {
    stream.note_earlier_file(position.file_start);
    return start_afresh(" has changed since");
  }
  stream.restore(position);
  std::vector<std::int64_t> counts;
  std::istringstream grids;
  in_checkpoint(definition.line, [&] {
    counts = numbers_in(variable, "counts", 2 * stream.outputs().size());
    grids.str(variable.attribute("grids").text());
  });
  for (std::size_t i = 0; i < stream.outputs().size(); ++i) {
    OutputVariable& output = stream.outputs()[i];
    std::string grid;
    std::getline(grids, grid);
    in_checkpoint(output.definition.line, [&] {
      if (grid != describe_grid(*output.source.grid)) {
        fail(ErrorCode::invalid, "it has field '", output.source.name, "' on the grid ", grid,
             ", but the model has it on ", describe_grid(*output.source.grid));
      }
    });
    if (output.accumulator) {
      output.accumulator->restore({.samples = counts[2 * i], .step_us = counts[2 * i + 1]});
    }
  }
  for_each_array(found.mapped(), stream,
                 [&](const std::string& name, const OutputVariable& output, const Output& array) {
                   in_checkpoint(output.definition.line,
                                 [&] { file_.variable(name).read(output.grid.accumulated, array); });
                 });
  return true;
}

void CheckpointReader::close() {
  for (const auto& [name, variable] : unclaimed_) {
    context_.warn(concat("stream '", name, "' of the checkpoint '", path_.string(),
                         "' is no longer in the stream file, so its unfinished window is dropped"));
  }
  file_.close();
}

}  // namespace millrace::client
