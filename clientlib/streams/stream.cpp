#include "clientlib/streams/stream.hpp"

#include <algorithm>

#include "clientlib/core/states.hpp"
#include "clientlib/streams/contents/binding.hpp"
#include "proto/base/printable.hpp"
#include "proto/base/spelling.hpp"

namespace millrace::client {
namespace {

using proto::concat;
using proto::fail;

// The outcome of a sync has normally arrived long before.
constexpr std::int64_t steps_before_waiting = 16;

// While storage is behind, a stream lets more syncs pile up than the last flush served, so that the next
// serves more. A failure is then found that much later.
constexpr std::uint64_t growth_of_pile = 32;
constexpr std::uint64_t most_piled_syncs = 2048;

constexpr std::size_t most_digested_fields = 4;

}  // namespace

void StreamContext::warn(const std::string& text) const {
  if (job->settings.rank == 0) {
    proto::print_message("warning: " + text);
  }
}

Stream::Stream(const proto::StreamDefinition& definition, StreamContext& context)
    : definition_(definition),
      context_(context),
      names_(definition.file),
      clock_(definition, context.calendar, context.origin, context.now) {
  names_.set_keys(context.keys);
  outputs_ = bind_outputs(definition, context);
  progress_.resize(outputs_.size());
  for (OutputVariable& output : outputs_) {
    if (output.inner) {
      with_inner_.push_back(&output);
    }
  }
  const TimeAxis axis{.units = "seconds since " + context.calendar.format(context.origin),
                      .calendar = std::string(context.calendar.name())};
  const std::size_t per_file = names_.has_field() ? 1 : outputs_.size();
  for (std::size_t first = 0; first < outputs_.size(); first += per_file) {
    series_.emplace_back(
        definition, context, names_, pending_, outputs_[first].definition.name,
        plan_contents(definition, outputs().subspan(first, per_file), context.model, context.grids, axis));
  }
  check_region();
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

proto::Range Stream::outputs_of(std::size_t series) const {
  return names_.has_field() ? proto::Range{.begin = series, .end = series + 1}
                            : proto::Range{.begin = 0, .end = outputs_.size()};
}

StreamPosition Stream::position() const {
  return {.window_start = clock_.window_start(),
          .file_start = clock_.file_start(),
          .records = std::ranges::max_element(series_, {}, &FileSeries::records)->records(),
          .windows = windows_,
          .last_end = last_end_};
}

RecordDigests Stream::digests_of_last_record() const {
  RecordDigests digests;
  for (std::size_t i = 0; last_end_ && i < series_.size() && digests.size() < most_digested_fields; ++i) {
    std::vector<std::string> names;
    for (std::size_t k = outputs_of(i).begin; k < outputs_of(i).end; ++k) {
      if (outputs_[k].accumulator && progress_[k].was_sampled && names.size() < most_digested_fields) {
        names.push_back(outputs_[k].definition.name);
      }
    }
    digests.merge(series_[i].digests_of_record(*last_end_, names));
  }
  return digests;
}

void Stream::restore(const StreamPosition& position, RecordDigests digests) {
  clock_.begin_window(position.window_start);
  clock_.begin_file(position.file_start);
  restored_records_ = position.records;
  restored_digests_ = std::move(digests);
  windows_ = position.windows;
  last_end_ = definition_.once() ? std::nullopt : position.last_end;
}

// A file is named after its own first window. Until it is closed, its end is the one that is planned, or else
// that of its first window.
proto::FileSpan Stream::span_of_new_file() const {
  return {.start = clock_.window_start().time, .end = clock_.planned_file_end().value_or(context_.now.time)};
}

// Directories whose names depend on the file are made when they are needed. The others must exist.
void Stream::check_directory(const std::string& path) const {
  const std::size_t end = path.find('/', names_.fixed_directory().size());
  context_.job->inspect(end == std::string::npos ? wire::Inspect::NEW_FILE : wire::Inspect::NEW_DIRECTORY,
                        path.substr(0, end));
}

void Stream::refuse_first_run(const std::string& path) const {
  fail(
      ErrorCode::exists, "'", path, "' has records from before ", context_.calendar.format(context_.now.time),
      ", where this run starts without a checkpoint; pass the earlier run's checkpoint as `restart`, or move "
      "its files away");
}

std::string Stream::preceding_file() const {
  for (const FileSeries& series : series_) {
    if (!series.earlier().kept.empty()) {
      return series.earlier().kept.back().path;
    }
  }
  return {};
}

bool Stream::starts_between_windows() const {
  const auto takes_instants = [](const OutputVariable& each) {
    return !each.accumulator || each.definition.operation == proto::Operation::instant;
  };
  const auto ends_now = [&](const FileSeries& series) {
    return !series.earlier().kept.empty() &&
           series.earlier().last_kept_record().end == context_.seconds_of(context_.now.time);
  };
  return std::ranges::all_of(outputs_, takes_instants) || clock_.is_calendar_boundary(context_.now.time) ||
         std::ranges::any_of(series_, ends_now) || last_end_ == context_.now.time;
}

// The first samples of the run before are not those of this one.
void Stream::follow_earlier_run() {
  if (std::ranges::any_of(outputs_,
                          [](const OutputVariable& each) { return each.accumulator.has_value(); })) {
    std::ranges::for_each(series_, &FileSeries::keep_timeless_files);
  }
}

void Stream::check_first_run(const FileSeries& series, const std::string& next_path) const {
  const EarlierSeries& earlier = series.earlier();
  if (std::ranges::count(earlier.kept, next_path, &EarlierFile::path) > 0) {
    refuse_first_run(next_path);
  }
  if (!earlier.kept.empty() && (earlier.needs_shortening() || earlier.last_kept_record().end > 0 ||
                                clock_.is_within_file(context_.now.time))) {
    refuse_first_run(earlier.kept.back().path);
  }
}

// The series goes on in its last file if that is of the present period, or has the name that a new one would.
void Stream::resume_series(std::size_t index, const std::string& next_path, ConstantDigests& constants) {
  FileSeries& series = series_[index];
  const proto::Range own = outputs_of(index);
  const bool is_new = std::ranges::all_of(progress().subspan(own.begin, own.size()), &FieldProgress::is_new);
  const bool is_whole = !last_end_ || is_new || series.has_record(*last_end_, restored_digests_);
  const EarlierSeries& earlier = series.earlier();
  if (!earlier.kept.empty()) {
    const double end = earlier.last_kept_record().end;
    const double file_start = context_.seconds_of(clock_.file_start().time);
    const bool is_initial_state = end == 0 && file_start == 0 && earlier.kept.back().has_initial_state;
    if (end > file_start || is_initial_state || earlier.kept.back().path == next_path) {
      series.resume(next_path, constants);
    }
  }
  if (!is_whole && restored_records_ > series.records()) {
    const std::string path = series.path_of({.start = clock_.file_start().time, .end = *last_end_});
    context_.warn(concat(definition_.place(definition_.file_line), ": '", path, "' has ", series.records(),
                         " records from before the restart, where the checkpoint counts ", restored_records_,
                         "; the stream goes on without the others"));
  }
}

// Fields that were added go into the file that has the others. Without that file, all take a new sample.
void Stream::resume_once(std::size_t index, const std::string& next_path, ConstantDigests& constants) {
  FileSeries& series = series_[index];
  const std::span<FieldProgress> own = progress().subspan(outputs_of(index).begin, outputs_of(index).size());
  if (std::ranges::any_of(own, &FieldProgress::skips_window) && !series.earlier().timeless.empty()) {
    series.resume(next_path, constants);
  }
  for (FieldProgress& field : own) {
    field.skips_window = field.skips_window && series.is_open();
  }
}

void Stream::begin(bool is_first_run) {
  takes_initial_ = is_first_run;
  const proto::Moment start = clock_.window_start();
  if (definition_.once() && windows_ > 0) {
    for (FileSeries& series : series_) {
      definition_.at_line(definition_.file_line, [&] { series.reserve(series.path_of(span_of_new_file())); });
    }
    return;
  }
  if (clock_.file_ends(start)) {
    clock_.begin_file(start);
    restored_records_ = 0;
  }
  definition_.at_line(definition_.file_line, [&] {
    check_directory(series_.front().path_of(span_of_new_file()));
    const std::vector<ListedFile> listing = list_series(context_.job, names_);
    const bool is_named_ahead = !names_.has_end() || clock_.planned_file_end();
    ConstantDigests constants;
    for (std::size_t i = 0; i < series_.size(); ++i) {
      const std::string next_path = is_named_ahead ? series_[i].path_of(span_of_new_file()) : "";
      series_[i].survey(listing, {.time = context_.seconds_of(start.time), .is_first_run = is_first_run});
      if (is_first_run) {
        check_first_run(series_[i], next_path);
      } else if (definition_.once()) {
        resume_once(i, next_path, constants);
      } else {
        resume_series(i, next_path, constants);
      }
    }
    if (std::ranges::none_of(series_, &FileSeries::is_open)) {
      clock_.begin_file(start);
    }
    for (FileSeries& series : series_) {
      series.reserve(is_named_ahead ? std::optional(series.path_of(span_of_new_file())) : std::nullopt);
    }
  });
}

void Stream::take_over(std::vector<std::string>& displaced) {
  for (FileSeries& series : series_) {
    definition_.at_line(definition_.file_line, [&] { series.take_over(displaced); });
  }
}

bool Stream::wants(const OutputVariable& output) const {
  if (progress_[&output - outputs_.data()].skips_window) {
    return false;
  }
  if (definition_.once()) {
    return windows_ == 0 && output.accumulator->counts().samples == 0;
  }
  if (output.definition.first_operation() == proto::Operation::instant) {
    return (output.inner ? output.inner->clock : clock_).window_ends(context_.now) || is_initial();
  }
  return context_.now.step > clock_.window_start().step;
}

void Stream::check_step(proto::Moment next) const {
  clock_.check_step(context_.now, next);
  for (const OutputVariable* output : with_inner_) {
    output->inner->clock.check_step(context_.now, next);
  }
}

void Stream::end_inner_windows() {
  for (OutputVariable* output : with_inner_) {
    auto& [windows, clock, accumulator] = *output->inner;
    if (!clock.window_ends(context_.now)) {
      continue;
    }
    if (accumulator.counts().samples > 0) {
      output->accumulator->add({.values = accumulator.finish(proto::gap, definition_.min_valid), .fill = {}},
                               context_.now.time - clock.window_start().time, {});
      accumulator.reset();
    }
    clock.begin_window(context_.now);
  }
}

bool Stream::may_be_due() const {
  return definition_.once() ? windows_ == 0 : clock_.window_ends(context_.now) || is_initial();
}

bool Stream::is_due() const {
  const auto is_awaited = [&](const OutputVariable& each) { return each.accumulator && wants(each); };
  return may_be_due() && (!definition_.once() || std::ranges::none_of(outputs_, is_awaited));
}

bool Stream::has_unstored_samples() const {
  return std::ranges::any_of(outputs_, &OutputVariable::has_samples);
}

bool Stream::is_unsent(std::size_t output) const {
  return outputs_[output].accumulator && !outputs_[output].has_samples() && !progress_[output].was_sampled &&
         !progress_[output].skips_window;
}

void Stream::name_unsent_fields() {
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    if (is_unsent(i) && !progress_[i].was_named && (progress_[i].was_missed || wants(outputs_[i]))) {
      progress_[i].was_named = true;
      context_.warn(
          concat(definition_.place(outputs_[i].definition.line), ": the model has not sent field '",
                 outputs_[i].source.name, "' up to ", context_.calendar.format(context_.now.time),
                 ". Until it does, the field is stored as missing, and a run that stores it so fails "
                 "when it closes its streams"));
    }
  }
}

void Stream::check_sent() const {
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    if (is_unsent(i) && progress_[i].was_missed) {
      const bool at_one_time =
          outputs_[i].definition.operation == proto::Operation::instant && !definition_.once();
      fail(ErrorCode::invalid, definition_.place(outputs_[i].definition.line),
           ": the model has not sent field '", outputs_[i].source.name,
           at_one_time ? "' at the end of any window up to " : "' up to ",
           context_.calendar.format(context_.now.time),
           ", so it is stored as missing; the other fields are whole");
    }
  }
}

void Stream::store_record() {
  const proto::Moment now = context_.now;
  const auto piled =
      static_cast<std::int64_t>(std::min(growth_of_pile * pending_.syncs_per_flush(), most_piled_syncs));
  wait_until(now.step - std::max(steps_before_waiting, piled * (now.step - clock_.window_start().step)));
  const bool is_last = definition_.once() || clock_.file_ends(now);
  for (std::size_t i = 0; i < series_.size(); ++i) {
    for (std::size_t k = outputs_of(i).begin; k < outputs_of(i).end; ++k) {
      FieldProgress& field = progress_[k];
      field.was_missed = field.was_missed || is_unsent(k);
      field.was_sampled = field.was_sampled || outputs_[k].has_samples();
      field.skips_window = false;
    }
    FileSeries& series = series_[i];
    definition_.at_line(definition_.file_line, [&] {
      series.store_record(series.is_open() ? "" : series.path_of(span_of_new_file()),
                          {.start = clock_.window_start().time, .end = now.time});
    });
    if (is_last) {
      series.close();
    } else {
      series.sync();
    }
  }
  ++windows_;
  last_end_ = definition_.once() ? std::nullopt : std::optional(now.time);
  clock_.begin_window(now);
  if (is_last) {
    clock_.begin_file(now);
  }
  if (std::ranges::any_of(progress_, &FieldProgress::was_missed)) {
    name_unsent_fields();
  }
}

void Stream::close_files() {
  for (FileSeries& series : series_) {
    if (series.is_open()) {
      series.close();
    }
  }
}

void Stream::wait_until(std::int64_t step) {
  definition_.at_line(definition_.line, [&] { pending_.wait_until(step); });
}

void Stream::wait() {
  wait_until(INT64_MAX);
}

}  // namespace millrace::client
