#include "clientlib/streams/streams_state.hpp"

#include <algorithm>

#include "clientlib/core/states.hpp"
#include "clientlib/streams/contents/binding.hpp"
#include "clientlib/streams/restart.hpp"
#include "proto/wire/streams.hpp"

namespace millrace::detail {

using client::Stream;
using proto::concat;
using proto::fail;

StreamsState::StreamsState(const std::shared_ptr<JobState>& job, const std::filesystem::path& path,
                           const StreamsOptions& options)
    : context_{.job = job, .calendar = proto::Calendar(options.calendar), .keys = options.keys} {
  if (options.start.empty() && options.restart.empty()) {
    fail(ErrorCode::invalid, "streams need a start, such as 1850-01-01, or a checkpoint to restart from");
  }
  const std::optional<std::int64_t> start =
      options.start.empty() ? std::nullopt : std::optional(context_.calendar.parse(options.start));
  definitions_ = proto::decode_streams(job->inspect(wire::Inspect::STREAM_FILE, path));
  source_ = definitions_.empty() ? "" : definitions_.front().source;
  context_.paths.take(path, "the stream file");
  for (const proto::StreamDefinition& stream : definitions_) {
    stream.at_line(stream.file_line, [&] { proto::PathTemplate(stream.file).set_keys(options.keys); });
    for (const proto::StreamVariable& variable : stream.variables) {
      if (stream.once() || (stream.initial && options.restart.empty())) {
        wanted_at_start_.insert(variable.from);
        if (variable.levels) {
          wanted_at_start_.insert(
              {stream.levels.at(*variable.levels).by, stream.levels.at(*variable.levels).thickness});
        }
      }
    }
  }
  if (options.restart.empty()) {
    context_.origin = *start;
    context_.now.time = *start;
  } else {
    restart_.emplace(options.restart, context_, start);
    checkpoint_step_ = context_.now.step;
  }
  if (!wanted_at_start_.empty() && !restart_) {
    tell_server(source_ + ": the first record");
  }
}

void StreamsState::check_open() const {
  failure_.rethrow();
  if (closed_ || !context_.job->active()) {
    fail(ErrorCode::invalid, "the streams are closed");
  }
}

client::ModelVariables& StreamsState::model_to_define() {
  check_open();
  if (started_) {
    fail(ErrorCode::invalid,
         "grids, fields and attributes must be defined before the first advance or checkpoint");
  }
  return context_.model;
}

std::uint32_t StreamsState::note_variable(std::uint32_t id) {
  router_.add_variable(wanted_at_start_.contains(context_.model.all()[id].name));
  return id;
}

bool StreamsState::wanted(std::uint32_t field) const {
  return !closed_ && !step_ended_ && !failure_.happened() && router_.wanted(field) &&
         !context_.model.all()[field].values;
}

void StreamsState::send(std::uint32_t field, const Input& values) {
  check_open();
  const client::ModelVariable& variable = context_.model.all()[field];
  if (variable.values) {
    fail(ErrorCode::invalid, "'", variable.name, "' got its values when it was defined, and cannot be sent");
  }
  client::check_values(variable.name, values, variable.grid->decomposition.local_size());
  if (step_ended_ || router_.was_sent(field)) {
    fail(ErrorCode::invalid, "field '", variable.name, "' is sent ",
         step_ended_ ? "after the checkpoint" : "a second time", " at ",
         context_.calendar.format(context_.now.time), "; advance begins the next step");
  }
  if (!router_.wanted(field)) {
    router_.skip(field);
    return;
  }
  const BlockedTimer blocked(*context_.job, client::CallKind::streams);
  fingerprints_ += proto::hash_of({static_cast<std::uint64_t>(context_.now.time), field});
  router_.send(field, values);
}

// Every stream is checked before any of them opens a file.
void StreamsState::start() {
  started_ = true;
  client::leave_out_absent_fields(definitions_, context_);
  for (const proto::StreamDefinition& definition : definitions_) {
    streams_.emplace_back(definition, context_);
  }
  const bool is_first_run = !restart_;
  if (restart_) {
    client::restore_streams(*restart_, context_, streams_);
    restart_->close();
    restart_.reset();
  }
  for (Stream& stream : streams_) {
    stream.begin(is_first_run);
  }
  if (is_first_run) {
    check_restart_not_forgotten();
  }
  router_.connect(streams_, context_.levels.sets());
  if (record_is_due_ && std::ranges::none_of(streams_, &Stream::may_be_due)) {
    check_ranks_agree();
  }
}

// A model that keeps no checkpoints may go on in new files, where a checkpoint would have held nothing.
void StreamsState::check_restart_not_forgotten() {
  for (const Stream& stream : streams_) {
    const std::string path = stream.preceding_file();
    if (path.empty()) {
      continue;
    }
    if (!std::ranges::all_of(streams_, &Stream::starts_between_windows)) {
      stream.definition().at_line(stream.definition().file_line, [&] { stream.refuse_first_run(path); });
    }
    std::ranges::for_each(streams_, &Stream::follow_earlier_run);
    return;
  }
}

// The server also checks that all ranks have made the same advances and sends.
void StreamsState::tell_server(const std::string& due_record) {
  record_is_due_ = !due_record.empty();
  wire::Call call;
  wire::StreamSteps& steps = *call.mutable_stream_steps();
  steps.set_fingerprints(fingerprints_);
  steps.set_time(context_.calendar.format(context_.now.time));
  steps.set_stream_file(source_);
  steps.set_due_record(due_record);
  context_.job->call(std::move(call));
}

// A record is stored by the call after its last step, which a model that exits never makes.
void StreamsState::announce_due_record() {
  const auto due = std::ranges::find_if(streams_, &Stream::may_be_due);
  if (due != streams_.end() && !record_is_due_) {
    tell_server(due->definition().place(due->definition().line) + ": its last record");
  } else if (due == streams_.end() && record_is_due_) {
    check_ranks_agree();
  }
}

// Until a run has a record to store, the earlier run's series stays whole.
void StreamsState::take_over_files() {
  has_taken_over_ = true;
  std::vector<std::string> displaced;
  proto::FirstFailure failure;
  failure.guard(
      [&] { std::ranges::for_each(streams_, [&](Stream& stream) { stream.take_over(displaced); }); });
  std::ranges::sort(displaced);
  if (!displaced.empty()) {
    context_.warn("this run repeats times that an earlier one stored. The earlier files are kept as '" +
                  proto::joined(displaced, "', '") +
                  "'. Each is removed once all its times and fields are stored again");
  }
  failure.rethrow();
}

void StreamsState::store_records(const std::function<bool(const Stream&)>& is_due) {
  if (std::ranges::none_of(streams_, is_due)) {
    return;
  }
  check_ranks_agree();
  if (!has_taken_over_) {
    take_over_files();
  }
  for (Stream& stream : streams_) {
    if (is_due(stream)) {
      stream.store_record();
    }
  }
}

void StreamsState::end_step() {
  if (!started_) {
    start();
  }
  if (step_ended_) {
    return;
  }
  step_ended_ = true;
  router_.end_step();
  std::ranges::for_each(streams_, &Stream::end_inner_windows);
  store_records(&Stream::is_due);
}

// The failure may be this rank's alone, so the ranks' steps are compared first, which tells the others. The
// files are closed at once, so that their records are kept and their paths are free again.
void StreamsState::fail_for_good_on_error(const std::function<void()>& work) {
  failure_.guard(work);
  if (failure_.happened()) {
    failure_.guard([&] { check_ranks_agree(); });
    failure_.guard([&] { std::ranges::for_each(streams_, &Stream::close_files); });
    failure_.guard([&] { context_.free_decompositions(); });
    failure_.rethrow();
  }
}

void StreamsState::advance(double seconds) {
  check_open();
  const BlockedTimer blocked(*context_.job, client::CallKind::streams);
  const proto::StepLength length = proto::length_of_step(seconds);
  const proto::Moment next = after_step(context_.now, length);
  if (next.time >= context_.calendar.time_of({.year = proto::last_year + 1})) {
    fail(ErrorCode::invalid, "the step ends after the year ", proto::last_year, ", which is the limit");
  }
  fail_for_good_on_error([&] {
    end_step();
    for (const Stream& stream : streams_) {
      stream.check_step(next);
    }
  });
  context_.now = next;
  step_ended_ = false;
  router_.begin_step(length.microseconds);
  fingerprints_ += proto::hash_of({static_cast<std::uint64_t>(next.time)});
  announce_due_record();
}

void StreamsState::checkpoint(const std::filesystem::path& path) {
  check_open();
  const BlockedTimer blocked(*context_.job, client::CallKind::streams);
  fail_for_good_on_error([&] {
    end_step();
    check_ranks_agree();
    for (Stream& stream : streams_) {
      stream.wait();
      stream.name_unsent_fields();
    }
  });
  context_.paths.check_free(path);
  client::write_checkpoint(path, context_, streams_);
  checkpoint_step_ = context_.now.step;
}

void StreamsState::finish_streams() {
  end_step();
  const bool is_saved = checkpoint_step_ == context_.now.step;
  store_records([](const Stream& stream) { return stream.definition().once() && stream.may_be_due(); });
  if (record_is_due_) {
    check_ranks_agree();
  }
  for (const Stream& stream : streams_) {
    const proto::StreamDefinition& definition = stream.definition();
    if (stream.has_unstored_samples() && !is_saved) {
      context_.warn(concat(definition.place(definition.line), ": the window that began at ",
                           context_.calendar.format(stream.clock().window_start().time),
                           " is unfinished and not stored; a checkpoint would keep it for the next run"));
    }
  }
}

void StreamsState::close() {
  if (closed_ || !context_.job->active()) {
    return;
  }
  const BlockedTimer blocked(*context_.job, client::CallKind::streams);
  closed_ = true;
  proto::FirstFailure failure;
  if (!failure_.happened()) {
    failure.guard([&] { finish_streams(); });
  }
  for (Stream& stream : streams_) {
    stream.close_files();
  }
  for (Stream& stream : streams_) {
    failure.guard([&] { stream.wait(); });
  }
  if (!failure_.happened()) {
    failure.guard([&] { std::ranges::for_each(streams_, &Stream::check_sent); });
  }
  failure.guard([&] { context_.free_decompositions(); });
  streams_.clear();
  failure.rethrow();
}

}  // namespace millrace::detail
