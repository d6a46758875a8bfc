#include "clientlib/streams/stream.hpp"

#include <algorithm>
#include <cstdio>

#include "clientlib/core/states.hpp"
#include "proto/base/first_failure.hpp"
#include "proto/base/spelling.hpp"

namespace millrace::client {
namespace {

using proto::concat;
using proto::fail;

// All ranks must meet a failure in the same call, so a sync's outcome is looked at by the count of steps, and
// not when it arrives. It has normally arrived long before.
constexpr std::int64_t steps_before_waiting = 16;

}  // namespace

void StreamContext::warn(const std::string& text) const {
  if (job->settings.rank == 0) {
    std::fputs(("millrace: warning: " + text + "\n").c_str(), stderr);
  }
}

Stream::Stream(const proto::StreamDefinition& definition, StreamContext& context)
    : definition_(definition),
      context_(context),
      names_(definition.file),
      clock_(definition, context.calendar, context.origin, context.now) {
  names_.set_keys(context.keys);
  bind_outputs();
  const TimeAxis axis{.units = "seconds since " + context.calendar.format(context.origin),
                      .calendar = std::string(context.calendar.name())};
  const std::size_t per_file = names_.has_field() ? 1 : outputs_.size();
  for (std::size_t first = 0; first < outputs_.size(); first += per_file) {
    files_.emplace_back(context.job, plan_contents(definition, outputs().subspan(first, per_file),
                                                   context.model, context.grids, axis));
  }
  check_region();
}

void Stream::bind_outputs() {
  outputs_.reserve(definition_.variables.size());
  for (const proto::StreamVariable& variable : definition_.variables) {
    const auto field = [&](const std::string& name) {
      return definition_.at_line(variable.line, [&] { return &context_.model.field(name); });
    };
    const ModelVariable& source = *field(variable.from);
    const ModelVariable* const weight = variable.weight.empty() ? nullptr : field(variable.weight);
    if (weight != nullptr && (weight->grid != source.grid || source.values)) {
      fail(ErrorCode::invalid, definition_.place(variable.line), ": '", source.name,
           "' cannot be weighted by '", weight->name,
           source.values ? "', because it is static" : "', which is on another grid");
    }
    const OutputGrid& grid = context_.grids.of(definition_, source);
    outputs_.push_back({.definition = variable, .source = source, .weight = weight, .grid = grid});
    if (!source.values) {
      outputs_.back().accumulator.emplace(variable.operation, weight != nullptr,
                                          grid.accumulated.local_size());
    }
  }
}

void Stream::check_region() const {
  std::vector<std::string> names;
  if (const detail::Regridding* regridding = context_.grids.regridding(definition_)) {
    names = regridding->grids().destination_dimensions();
  }
  for (const OutputVariable& output : outputs_) {
    names.insert(names.end(), output.grid.dimensions.begin(), output.grid.dimensions.end());
  }
  for (const proto::RegionRange& range : definition_.region) {
    if (std::ranges::count(names, range.dimension) == 0) {
      fail(ErrorCode::not_found, definition_.place(range.line), ": the region names the dimension '",
           range.dimension, "', which none of the stream's fields has in the file",
           proto::suggest(range.dimension, names));
    }
  }
}

StreamPosition Stream::position() const {
  return {.window_start = clock_.window_start(),
          .file_start = clock_.file_start(),
          .records = std::ranges::max_element(files_, {}, &HistoryFile::records)->records(),
          .windows = windows_};
}

void Stream::restore(const StreamPosition& position) {
  clock_.begin_window(position.window_start);
  clock_.begin_file(position.file_start);
  restored_records_ = position.records;
  windows_ = position.windows;
}

double Stream::seconds_of(proto::Moment moment) const {
  return static_cast<double>(moment.time - context_.origin) / proto::second_us;
}

void Stream::name_files() {
  paths_ = proto::paths_of(definition_, names_, context_.calendar, clock_.file_start().time);
  for (const std::string& path : paths_) {
    context_.paths.take(path, definition_.as_user_of_path());
  }
}

// Directories whose names depend on {start} or {field} are made when they are needed. The others must exist.
void Stream::check_directory() const {
  const std::string& path = paths_.front();
  const std::size_t end = path.find('/', names_.fixed_part().size());
  using What = proto::Inspect::What;
  context_.job->inspect(end == std::string::npos ? What::new_file : What::new_directory, path.substr(0, end));
}

// A changed stream begins a file that is named after the restart. But if an earlier run went on from the same
// checkpoint, its records are in the file of that time, and they must be overwritten, not doubled.
void Stream::return_to_earlier_file() {
  const std::vector<std::string> earlier =
      proto::paths_of(definition_, names_, context_.calendar, earlier_file_start_->time);
  for (std::size_t i = 0; i < files_.size(); ++i) {
    if (files_[i].has_later_records(earlier[i], seconds_of(context_.now))) {
      clock_.begin_file(*earlier_file_start_);
      return;
    }
  }
}

void Stream::resume_files(Beginning beginning) {
  for (std::size_t i = 0; i < files_.size(); ++i) {
    files_[i].resume(paths_[i], seconds_of(context_.now));
    if (beginning == Beginning::restored && files_[i].records() != restored_records_) {
      context_.warn(concat(definition_.place(definition_.file_line), ": '", paths_[i], "' has ",
                           files_[i].records(),
                           " records from before the restart, where the checkpoint counts ",
                           restored_records_, "; the stream goes on without the others"));
    }
  }
  if (beginning == Beginning::restored && std::ranges::none_of(files_, &HistoryFile::is_open)) {
    // The earlier file may have been archived, so the new one is named after its own first window.
    const std::vector<std::string> earlier = paths_;
    clock_.begin_file(clock_.window_start());
    if (proto::paths_of(definition_, names_, context_.calendar, clock_.file_start().time) != earlier) {
      name_files();
    }
  }
}

void Stream::begin(Beginning beginning) {
  takes_initial_ = beginning == Beginning::first_run;
  definition_.at_line(definition_.file_line, [&] {
    if (earlier_file_start_ && !definition_.once()) {
      return_to_earlier_file();
    }
    name_files();
    check_directory();
    if (!definition_.once() && (beginning == Beginning::afresh || restored_records_ > 0)) {
      resume_files(beginning);
    }
  });
}

bool Stream::wants(const OutputVariable& output) const {
  if (definition_.once()) {
    return windows_ == 0 && output.accumulator->counts().samples == 0;
  }
  if (output.definition.operation == proto::Operation::instant) {
    return clock_.window_ends(context_.now) || is_initial();
  }
  return context_.now.step > clock_.window_start().step;
}

bool Stream::is_due() const {
  if (definition_.once()) {
    return windows_ == 0 && std::ranges::none_of(outputs_, [&](const OutputVariable& each) {
             return each.accumulator && wants(each);
           });
  }
  return clock_.window_ends(context_.now) || is_initial();
}

void Stream::check_sent() const {
  for (const OutputVariable& output : outputs_) {
    if (windows_ == 0 && output.accumulator && output.accumulator->counts().samples == 0) {
      const bool at_one_time =
          output.definition.operation == proto::Operation::instant && !definition_.once();
      fail(ErrorCode::invalid, definition_.place(output.definition.line), ": the model has not sent field '",
           output.source.name, at_one_time ? "' at " : "' up to ",
           context_.calendar.format(context_.now.time), ", when the stream first stores it");
    }
  }
}

bool Stream::has_unstored_samples() const {
  return std::ranges::any_of(outputs_, [](const OutputVariable& each) {
    return each.accumulator && each.accumulator->counts().samples > 0;
  });
}

void Stream::store_record() {
  const proto::Moment now = context_.now;
  wait_until(now.step - steps_before_waiting);
  if (paths_.empty()) {
    definition_.at_line(definition_.file_line, [&] { name_files(); });
  }
  const bool is_last = definition_.once() || clock_.file_ends(now);
  for (std::size_t i = 0; i < files_.size(); ++i) {
    HistoryFile& file = files_[i];
    if (!file.is_open()) {
      file.create(paths_[i], paths_[i].find('/', names_.fixed_part().size()) != std::string::npos);
    }
    file.write_record({.start = seconds_of(clock_.window_start()), .end = seconds_of(now)},
                      definition_.min_valid);
    pending_.emplace_back(now.step, is_last ? close_file(i) : file.sync());
  }
  ++windows_;
  clock_.begin_window(now);
  if (is_last) {
    clock_.begin_file(now);
    paths_.clear();
  }
}

Pending Stream::close_file(std::size_t index) {
  for (const std::string& leftover : files_[index].leftovers()) {
    context_.warn(concat(definition_.place(definition_.file_line), ": '", paths_[index], "' ", leftover));
  }
  return files_[index].close();
}

void Stream::close_files() {
  for (std::size_t i = 0; i < files_.size(); ++i) {
    if (files_[i].is_open()) {
      pending_.emplace_back(context_.now.step, close_file(i));
    }
  }
}

void Stream::wait_until(std::int64_t step) {
  proto::FirstFailure failure;
  for (; !pending_.empty() && pending_.front().first <= step; pending_.pop_front()) {
    failure.guard([&] { definition_.at_line(definition_.line, [&] { pending_.front().second.wait(); }); });
  }
  failure.rethrow();
}

void Stream::wait() {
  wait_until(INT64_MAX);
}

}  // namespace millrace::client
