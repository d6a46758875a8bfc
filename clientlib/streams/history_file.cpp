#include "clientlib/streams/history_file.hpp"

#include <algorithm>
#include <cmath>

#include "clientlib/core/internal.hpp"
#include "clientlib/core/states.hpp"
#include "proto/base/masked_exceptions.hpp"
#include "proto/model/cf.hpp"
#include "proto/model/elements.hpp"

namespace millrace::client {
namespace {

using detail::Internal;

// What two definitions of a variable must share for their records to belong together.
std::string meaning_of(const proto::Schema& schema, const proto::Variable& variable) {
  std::string text;
  for (const proto::DimensionId id : variable.dimensions) {
    text += (text.empty() ? "" : ", ") + schema[id].name +
            (schema[id].unlimited ? "" : proto::concat("=", schema[id].length));
  }
  text = "(" + text + ")";
  for (const char* attribute : {"cell_methods", "units", "calendar", "bounds", "original_name"}) {
    const std::string value = proto::text_of(variable.attributes, attribute);
    text += value.empty() ? "" : proto::concat(" with ", attribute, " '", value, "'");
  }
  return text;
}

// Integer types get the nearest integer, where a write would cut the fraction off.
void write_results(Variable& variable, const Decomposition& cells, std::span<double> results,
                   std::optional<std::int64_t> record) {
  if (variable.type() != Type::float32 && variable.type() != Type::float64) {
    const proto::MaskedExceptions masked;
    std::ranges::transform(results, results.begin(), [](double result) { return std::nearbyint(result); });
  }
  variable.write(cells, results, record);
}

double fill_of(const Variable& variable) {
  return variable.fill_value().as<double>().front();
}

}  // namespace

void HistoryFile::create(const std::string& path, bool make_directories) {
  file_ = detail::create_file(job_, path,
                              proto::FileOptions{.format = schema().format(),
                                                 .publish_at_sync = true,
                                                 .header_reserve = CreateOptions().header_reserve,
                                                 .make_directories = make_directories});
}

void HistoryFile::check_fits(const proto::Schema& existing) const {
  for (const proto::Variable& variable : schema().variables()) {
    const std::optional<proto::VariableId> id = existing.find_variable(variable.name);
    if (id && meaning_of(existing, existing[*id]) != meaning_of(schema(), variable)) {
      proto::fail(ErrorCode::exists, "its variable '", variable.name, "' is ",
                  meaning_of(existing, existing[*id]), ", and the stream's is ",
                  meaning_of(schema(), variable));
    }
  }
  for (const std::string_view name : {windows_attribute, cells_attribute}) {
    const std::string theirs = proto::text_of(existing[proto::GroupId::root].attributes, name);
    const std::string ours = proto::text_of(schema()[proto::GroupId::root].attributes, name);
    if (theirs != ours) {
      proto::fail(ErrorCode::exists, "its ", name, " are '", theirs, "', and the stream's are '", ours, "'");
    }
  }
  proto::Schema extended = existing;
  for (const proto::Dimension& dimension : schema().dimensions()) {
    if (!dimension.unlimited) {
      proto::require_dimension(extended, dimension.name, dimension.length);
    }
  }
}

bool HistoryFile::open_existing(const std::string& path) {
  try {
    file_ = detail::open_file(job_, path, {.mode = Mode::append});
  } catch (const Error& error) {
    if (error.code() != ErrorCode::not_found) {
      throw;
    }
  }
  return is_open();
}

std::vector<double> HistoryFile::record_ends() {
  const bool has_bounds = file_->has_variable("time_bnds");
  const std::vector<double> times = file_->variable(has_bounds ? "time_bnds" : "time").get_all<double>();
  const std::size_t per_record = has_bounds ? 2 : 1;
  std::vector<double> ends;
  for (std::size_t i = per_record - 1; i < times.size(); i += per_record) {
    ends.push_back(times[i]);
  }
  return ends;
}

bool HistoryFile::has_later_records(const std::string& path, double now) {
  if (!open_existing(path)) {
    return false;
  }
  const bool found = file_->has_variable("time") &&
                     std::ranges::any_of(record_ends(), [&](double end) { return end > now; });
  close().wait();
  return found;
}

void HistoryFile::resume(const std::string& path, double now) {
  if (!open_existing(path)) {
    return;
  }
  try {
    const std::vector<double> ends = record_ends();
    records_ = std::ranges::find_if_not(ends, [&](double end) { return end <= now; }) - ends.begin();
    found_records_ = records_ < std::ssize(ends) ? std::ssize(ends) : 0;
    if (records_ > 0) {
      check_fits(Internal::state_of(*file_).schema);
    }
  } catch (const Error& error) {
    close().wait();
    proto::fail(ErrorCode::exists, "'", path,
                "' holds other output, which the restart would harm: ", error.what(),
                "; move that file, or give the stream another `file`");
  }
  if (records_ == 0) {
    close().wait();
  }
}

std::vector<std::string> HistoryFile::leftovers() const {
  std::vector<std::string> warnings;
  if (found_records_ == 0) {
    return warnings;
  }
  if (found_records_ > records_) {
    warnings.push_back(proto::concat("has ", found_records_, " records, and this run ends after ", records_,
                                     " of them; the others are an earlier run's"));
  }
  const proto::Schema& stored = Internal::state_of(*file_).schema;
  std::string names;
  for (const proto::Variable& variable : stored.variables()) {
    const bool has_records = !variable.dimensions.empty() && stored[variable.dimensions.front()].unlimited;
    if (has_records && !schema().find_variable(variable.name)) {
      names += proto::concat(names.empty() ? "'" : ", '", variable.name, "'");
    }
  }
  if (!names.empty()) {
    warnings.push_back("keeps an earlier run's values after the restart in " + names +
                       ", which the stream no longer stores");
  }
  return warnings;
}

// Defines what the file lacks, and writes the constants among that.
void HistoryFile::define() {
  detail::FileState& file = Internal::state_of(*file_);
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
  for (const proto::Variable& wanted : schema().variables()) {
    if (!stored.find_variable(wanted.name)) {
      proto::Variable variable = wanted;
      for (proto::DimensionId& id : variable.dimensions) {
        id = *stored.find_dimension(schema()[id].name);
      }
      if (stored.format() != Format::netcdf4) {
        proto::drop_encoding(variable);
      }
      file.define(variable);
    }
    variables_.push_back(file_->variable(wanted.name));
  }
  if (contents_.regridding != nullptr && file_->variable("lat").id() >= existing) {
    contents_.regridding->write_coordinates(*file_);
  }
  for (const FileContents::Constant& constant : contents_.constants) {
    if (variables_[index_of(constant.id)].id() >= existing) {
      write_constant(constant);
    }
  }
}

void HistoryFile::write_constant(const FileContents::Constant& constant) {
  Variable& variable = variables_[index_of(constant.id)];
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

void HistoryFile::write_times(const RecordTimes& times) {
  const bool has_bounds = schema().find_variable("time_bnds").has_value();
  file_->variable("time").put_all(has_bounds ? (times.start + times.end) / 2 : times.end,
                                  {.start = {records_}});
  if (has_bounds) {
    file_->variable("time_bnds").put_all(std::array{times.start, times.end}, {.start = {records_, 0}});
  }
  if (schema().find_variable("time_instant")) {
    file_->variable("time_instant").put_all(times.end, {.start = {records_}});
  }
}

void HistoryFile::write_record(const RecordTimes& times, double min_valid) {
  if (variables_.empty()) {
    define();
  }
  const std::optional<std::int64_t> record =
      schema().find_dimension("time") ? std::optional(records_) : std::nullopt;
  if (record) {
    write_times(times);
  }
  for (const auto& [id, output] : contents_.results) {
    Variable& variable = variables_[index_of(id)];
    write_results(variable, output->grid.written, output->accumulator->finish(fill_of(variable), min_valid),
                  record);
    output->accumulator->reset();
  }
  ++records_;
}

Pending HistoryFile::close() {
  Pending closing = file_->close_async();
  file_.reset();
  variables_.clear();
  records_ = 0;
  found_records_ = 0;
  return closing;
}

}  // namespace millrace::client
