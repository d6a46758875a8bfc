// How a JobStep opens, syncs and closes files.
#include <algorithm>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/wire/codec.hpp"
#include "server/steps/job_step.hpp"

namespace millrace::server {

using namespace proto;

std::optional<Error> StepExecutor::JobStep::failed_close() const {
  const auto found = executor_.failed_closes_.find(input_.model);
  return found == executor_.failed_closes_.end() ? std::nullopt : std::optional(found->second);
}

// The model was told that the close had succeeded, so none of its later output may get ahead of that file.
void StepExecutor::JobStep::halt_after_failed_close() {
  if (const std::optional<Error> cause = failed_close()) {
    for (auto& [id, each] : job_.files) {
      each.halt(*cause);
    }
  }
}

void StepExecutor::JobStep::note_failed_close(const Error& error) {
  result_.failed_close = executor_.failed_closes_.emplace(input_.model, error).first->second;
  halt_after_failed_close();
}

// Finds the files of any job that are now both read and written, and stops reading ahead in them.
void StepExecutor::JobStep::note_writers(FileId id, BatchedFile& opened) {
  const auto stop_reading_ahead = [this](JobId job, FileId reader_id, BatchedFile& reader) {
    const bool was_reading_ahead = reader.stop_reading_ahead();
    if (was_reading_ahead) {
      result_.rewritten.emplace_back(job, reader_id);
    }
  };
  for (auto& [job, others] : executor_.jobs_) {
    for (auto& [other_id, other] : others.files) {
      if (opened.is_changed_by(other)) {
        stop_reading_ahead(input_.job, id, opened);
      } else if (other.is_changed_by(opened)) {
        stop_reading_ahead(job, other_id, other);
      }
    }
  }
}

// Collective. Lets the ranks read the file themselves, if all aggregators find that they can.
void StepExecutor::JobStep::offer_if_resident(const BatchedFile& stored, wire::Outcome& outcome) const {
  if (stored.is_writable() || executor_.spans_machines_) {
    return;
  }
  std::optional<wire::ResidentFile> resident = input_.ranks_are_near ? stored.resident() : std::nullopt;
  const bool is_refused = context_.group.any(!resident);
  if (resident && !is_refused) {
    *outcome.mutable_resident() = std::move(*resident);
  }
}

void StepExecutor::JobStep::open(const StepCall& step_call) {
  const wire::Open& call = step_call.call->open();
  const FileId id{step_call.number};
  const auto add_file = [&]() -> BatchedFile& {
    BatchedFile& opened =
        job_.files.try_emplace(id, context_, input_.name, id, call, failed_close()).first->second;
    note_writers(id, opened);
    return opened;
  };
  if (!call.has_mode()) {
    add_file();
    return;
  }
  run_with_outcome(step_call, [&](wire::Outcome& outcome) {
    const BatchedFile& opened = add_file();
    offer_if_resident(opened, outcome);
    return encode(opened.schema());
  });
  if (last_outcome().has_error() && call.has_assumed()) {
    note_failed_close(from_wire(last_outcome().error()));
  }
}

void StepExecutor::JobStep::perform_file_action(const StepCall& step_call) {
  const wire::FileAction& call = step_call.call->file_action();
  BatchedFile& target = file(call.file());
  if (call.how() == wire::FileAction::ABANDON) {
    target.abandon();
  } else if (syncs_with_later_flush_.contains(step_call.number) && target.can_share_flush()) {
    unflushed_syncs_[call.file()].push_back(&step_call);
  } else {
    run_with_outcome(step_call, [&](wire::Outcome& outcome) { return act(target, call, outcome); });
    answer_earlier_syncs(call);
  }
  if (ends_file(*step_call.call)) {
    job_.files.erase(FileId{call.file()});
  }
}

std::string StepExecutor::JobStep::act(BatchedFile& target, const wire::FileAction& call,
                                       wire::Outcome& outcome) {
  const auto sharing = unflushed_syncs_.find(call.file());
  const std::uint64_t syncs = 1 + (sharing == unflushed_syncs_.end() ? 0 : sharing->second.size());
  if (call.how() == wire::FileAction::CLOSE) {
    target.close();
    outcome.set_stamp(call.background() ? target.stamp() : 0);
    return {};
  }
  if (call.how() == wire::FileAction::SYNC) {
    const bool keeps_up = target.sync();
    outcome.set_syncs_per_flush(keeps_up && syncs == 1 ? 0 : syncs);
  } else {
    target.check();
  }
  if (!target.is_writable()) {
    note_writers(FileId{call.file()}, target);
    offer_if_resident(target, outcome);
    return encode(target.schema());
  }
  for (const Dimension& dimension : target.schema().dimensions()) {
    outcome.add_lengths(dimension.length);
  }
  return {};
}

// The syncs that left their flush to this call get its outcome, and get it first.
void StepExecutor::JobStep::answer_earlier_syncs(const wire::FileAction& call) {
  const Message shared = result_.outcomes.back();
  bool background = call.background();
  if (const auto syncs = unflushed_syncs_.extract(call.file())) {
    for (const StepCall* sync : syncs.mapped()) {
      result_.outcomes.insert(result_.outcomes.end() - 1, shared)
          ->body.mutable_outcome()
          ->set_call(sync->number);
      background = background || is_background(*sync->call);
    }
  }
  if (background && last_outcome().has_error()) {
    note_failed_close(from_wire(last_outcome().error()));
  }
}

void StepExecutor::JobStep::leave(const StepCall& step_call) {
  left_ = true;
  if (step_call.call->leave()) {
    run_with_outcome(step_call, [&](wire::Outcome& outcome) {
      set_error(outcome, close_all());
      return std::string();
    });
    return;
  }
  for (const auto& [stream_file, record] : job_.due_records) {
    context_.report(
        input_.name,
        {ErrorCode::connection, concat(record, " is not stored: the job ended without closing its streams")});
  }
  abandon_all();
}

std::optional<Error> StepExecutor::JobStep::close_all() {
  std::optional<Error> first;
  for (auto& [id, each] : job_.files) {
    try {
      each.close();
    } catch (const Error& error) {
      if (!first && !each.failure_thrown()) {
        first = error;
      }
    }
  }
  return first;
}

void StepExecutor::JobStep::abandon_all() {
  for (auto& [id, each] : job_.files) {
    if (const auto left = each.abandon()) {
      context_.report(input_.name, {ErrorCode::connection,
                                    concat("the job ended with '", each.path(),
                                           "' open; what had arrived is in '", left->string(), "'")});
    }
  }
}

}  // namespace millrace::server
