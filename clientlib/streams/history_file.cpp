#include "clientlib/streams/history_file.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "clientlib/core/internal.hpp"
#include "clientlib/core/states.hpp"
#include "clientlib/streams/series/unsampled_records.hpp"
#include "proto/base/limits.hpp"
#include "proto/base/masked_exceptions.hpp"
#include "proto/model/cf.hpp"
#include "proto/model/elements.hpp"

namespace millrace::client {
namespace {

using detail::Internal;

// Integer types get the nearest integer, where a write would cut the fraction off.
void write_results(Variable& variable, const Decomposition& cells, std::span<double> results,
                   std::optional<std::int64_t> record) {
  if (!proto::is_real(variable.type())) {
    const proto::MaskedExceptions masked;
    std::ranges::transform(results, results.begin(), [](double result) { return std::nearbyint(result); });
  }
  variable.write(cells, results, record);
}

double fill_of(const Variable& variable) {
  return variable.fill_value().as<double>().front();
}

void write_constant(const FileContents::Constant& constant, Variable& variable) {
  const Input all = constant.source->stored_values();
  std::vector<double> selected;
  if (constant.grid == nullptr) {
    variable.put_all(gather(all, constant.places, selected));
    return;
  }
  const Input values = constant.grid->select(all, selected);
  if (values.type == variable.type()) {
    variable.write(constant.grid->written, values);
    return;
  }
  std::vector<double> converted;
  Accumulator instant(proto::Operation::instant, false, values.count);
  instant.add(constant.source->sample_of(values, converted), 0, {});
  write_results(variable, constant.grid->written, instant.finish(fill_of(variable), 0), std::nullopt);
}

// An earlier run may have given the variable other packing attributes than the stream does.
void pack_as_stored(std::span<double> results, double fill, const proto::Variable& planned,
                    const proto::Variable& stored) {
  const auto [scale, offset] = proto::Packing::of(planned.attributes);
  const auto [stored_scale, stored_offset] = proto::Packing::of(stored.attributes);
  if (scale == stored_scale && offset == stored_offset) {
    return;
  }
  const proto::MaskedExceptions masked;
  for (double& result : results) {
    result = result == fill ? fill : (result * scale + offset - stored_offset) / stored_scale;
  }
}

}  // namespace

const proto::Schema& HistoryFile::stored_schema() const {
  return Internal::schema_of(*file_);
}

void HistoryFile::create(const std::string& path, bool make_directories) {
  file_ = detail::create_file(job_, path,
                              proto::FileOptions{.format = schema().format(),
                                                 .publish_at_sync = true,
                                                 .header_reserve = CreateOptions().header_reserve,
                                                 .make_directories = make_directories});
}

void HistoryFile::resume(const std::string& path, std::int64_t records) {
  file_ = detail::open_file(job_, path, {.mode = Mode::append});
  records_ = records;
}

std::string HistoryFile::changed_constant(const std::string& scratch_path, ConstantDigests& known) const {
  const proto::Schema& stored = stored_schema();
  std::set<proto::VariableId> results;
  for (const FileContents::Result& result : contents_.results) {
    results.insert(result.id);
  }
  std::vector<std::string> names;
  const auto key_of = [&](const std::string& name) {
    return std::pair(name, stored[*stored.find_variable(name)].encoding.keep_bits);
  };
  for (std::uint32_t number = 0; number < schema().variables().size(); ++number) {
    const proto::VariableId id{number};
    const std::string& name = schema()[id].name;
    if (!schema().has_records(id) && !results.contains(id) && stored.find_variable(name) &&
        (contents_.regridding == nullptr || !contents_.regridding->has_same_longitudes(*file_, name))) {
      names.push_back(name);
    }
  }
  if (names.empty()) {
    return {};
  }
  if (!std::ranges::all_of(names, [&](const std::string& name) { return known.contains(key_of(name)); })) {
    File scratch = detail::create_file(job_, scratch_path,
                                       proto::FileOptions{.format = Format::netcdf4, .ignore_rules = true});
    define(scratch, &stored);
    scratch.close();
    const std::vector<std::int64_t> digests = digests_in(job_, scratch_path, names);
    SeriesAnswer(job_, scratch_path, wire::SeriesAction::REMOVE).wait();
    for (std::size_t i = 0; i < names.size(); ++i) {
      known[key_of(names[i])] = digests[i];
    }
  }
  const std::vector<std::int64_t> digests = digests_in(job_, file_->path(), names);
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (digests[i] != known.at(key_of(names[i]))) {
      return proto::concat("its variable '", names[i], "' has other values than the stream's");
    }
  }
  return {};
}

// Defines what the file lacks, and writes the constants among that. Returns the variables in the order of the
// contents' schema. Where `like` has a variable, its rounding is taken from there.
std::vector<Variable> HistoryFile::define(File& target, const proto::Schema* like) const {
  detail::FileState& file = Internal::state_of(target);
  const proto::Schema& stored = file.schema;
  const std::size_t existing = stored.variables().size();
  for (const proto::Attribute& attribute : schema()[proto::GroupId::root].attributes) {
    if (existing == 0) {
      file.define(proto::SetAttribute{.owner = proto::GroupId::root, .attribute = attribute});
    }
  }
  for (const proto::Dimension& dimension : schema().dimensions()) {
    if (!stored.find_dimension(dimension.name)) {
      file.define(dimension);
    }
  }
  std::vector<Variable> variables;
  for (const proto::Variable& wanted : schema().variables()) {
    if (!stored.find_variable(wanted.name)) {
      proto::Variable variable = wanted;
      for (proto::DimensionId& id : variable.dimensions) {
        id = *stored.find_dimension(schema()[id].name);
      }
      if (const auto id = like != nullptr ? like->find_variable(wanted.name) : std::nullopt) {
        variable.encoding = {.keep_bits = (*like)[*id].encoding.keep_bits};
      }
      if (!is_netcdf4(stored.format())) {
        proto::drop_encoding(variable);
      }
      file.define(variable);
    }
    variables.push_back(target.variable(wanted.name));
  }
  if (contents_.regridding != nullptr && target.variable("lat").id() >= existing) {
    contents_.regridding->write_coordinates(target);
  }
  for (const FileContents::Constant& constant : contents_.constants) {
    if (variables[index_of(constant.id)].id() >= existing) {
      write_constant(constant, variables[index_of(constant.id)]);
    }
  }
  for (const auto& [id, bytes] : contents_.literals) {
    if (Variable& variable = variables[index_of(id)]; variable.id() >= existing) {
      variable.put_all({variable.type(), bytes.data(), bytes.size() / size_of(variable.type())});
    }
  }
  return variables;
}

void HistoryFile::write_times(const RecordTimes& times) {
  const bool has_bounds = schema().find_variable("time_bnds").has_value();
  file_->variable("time").put_all(has_bounds ? (times.start + times.end) / 2 : times.end,
                                  {.start = {records_}});
  if (has_bounds) {
    file_->variable("time_bnds").put_all(std::array{times.start, times.end}, {.start = {records_, 0}});
  }
  if (file_->has_variable("time_instant")) {
    file_->variable("time_instant").put_all(times.end, {.start = {records_}});
  }
}

// A field that is added lacks the file's earlier records, and one that the stream has dropped all later ones.
void HistoryFile::note_added_and_dropped_fields(std::size_t existing) {
  const auto records = static_cast<std::uint64_t>(records_);
  for (Variable& variable : file_->variables()) {
    const proto::Variable& stored = stored_schema()[proto::VariableId{variable.id()}];
    if (records == 0 || !variable.has_records() || stored.name == "time_instant") {
      continue;
    }
    if (variable.id() >= existing) {
      note_samples(variable, stored, {.begin = 0, .end = records}, false);
    } else if (!schema().find_variable(stored.name)) {
      note_samples(variable, stored, {.begin = records, .end = proto::limits::records}, false);
    }
  }
}

void HistoryFile::write_record(const RecordTimes& times, double min_valid) {
  if (variables_.empty()) {
    const std::size_t existing = stored_schema().variables().size();
    variables_ = define(*file_);
    note_added_and_dropped_fields(existing);
  }
  const std::optional<std::int64_t> record =
      schema().find_dimension("time") ? std::optional(records_) : std::nullopt;
  if (record) {
    write_times(times);
  }
  for (const auto& [id, output] : contents_.results) {
    if (!record && output->accumulator->counts().samples == 0) {
      continue;  // an earlier run may have stored it
    }
    Variable& variable = variables_[index_of(id)];
    if (record) {
      const auto index = static_cast<std::uint64_t>(*record);
      note_samples(variable, stored_schema()[proto::VariableId{variable.id()}],
                   {.begin = index, .end = index + 1}, output->accumulator->counts().samples > 0);
    }
    const std::span<double> results = output->accumulator->finish(fill_of(variable), min_valid);
    pack_as_stored(results, fill_of(variable), schema()[id],
                   stored_schema()[proto::VariableId{variable.id()}]);
    write_results(variable, output->grid.written, results, record);
    output->accumulator->reset();
  }
  ++records_;
}

Pending HistoryFile::close() {
  Pending closing = file_->close_async();
  file_.reset();
  variables_.clear();
  records_ = 0;
  return closing;
}

}  // namespace millrace::client
