#include "server/sequencer/sequencer.hpp"

#include <algorithm>
#include <utility>

#include "proto/base/errors.hpp"

namespace millrace::server {

using namespace proto;

constexpr std::uint64_t most_grace_ms = 1ULL << 42;  // over a century; more would overflow the clock

Sequencer::Sequencer(Settings settings, std::uint32_t aggregators, Instant now, JobId before_first)
    : settings_(std::move(settings)),
      budget_(settings_.memory, settings_.most_jobs(), aggregators),
      last_admitted_(before_first),
      last_busy_(now),
      last_progress_(now) {
  local_jobs_.set_has_stopped(is_local(before_first));
}

wire::Body& Sequencer::tell_all(JobId job) {
  return orders_.emplace_back(Message{.job = job}).body;
}

void Sequencer::on(Message message, Instant now) {
  const wire::Body& body = message.body;
  if (body.has_join()) {
    join(message.home.value_or(0), body.join(), now);
  } else if (body.has_stop_after_ms()) {
    stop(std::chrono::milliseconds(std::min<std::uint64_t>(body.stop_after_ms(), most_grace_ms)), now);
  } else if (body.has_local_report()) {
    last_busy_ = local_jobs_.has_jobs() ? now : last_busy_;
    local_jobs_ = body.local_report();
    budget_.leave_room_for_local_jobs(local_jobs_.has_jobs());
  } else if (body.has_local_close() || body.has_local_closes_ended()) {
    on_local_news(std::move(message));
  } else if (body.has_storage_progress() || body.has_await_closes()) {
    orders_.push_back(std::move(message));        // so an AwaitCloses follows every `accepted` so far
  } else if (schedules_.contains(message.job)) {  // the job may have ended while the message was on its way
    on_job_message(message.job, std::move(message.body), now);
  }
}

void Sequencer::stop(std::chrono::milliseconds grace, Instant now) {
  if (now + grace < stop_by_.value_or(Instant::max())) {
    stop_by_ = now + grace;
    tell_all({}).set_stop_after_ms(grace.count());
  }
}

void Sequencer::on_local_news(Message message) {
  const wire::LocalClosesEnded& ended = message.body.local_closes_ended();
  if (const std::optional<Error> failure = error_of(ended)) {
    note_failed_close(ModelId{ended.model()}, *failure);
  }
  if (message.body.has_local_close()) {
    close_order_.begin_local(message.job, message.body.local_close());
  } else {
    close_order_.end_local(message.job, ended.calls());
  }
  tell_all(message.job) = std::move(message.body);
}

void Sequencer::on_job_message(JobId job, wire::Body body, Instant now) {
  Schedule& schedule = schedules_.at(job);
  if (body.has_calls()) {
    schedule.on(body.calls());
    close_order_.describe(job, body.calls());
    tell_all(job) = std::move(body);
  } else if (body.has_access()) {
    schedule.on(std::move(*body.mutable_access()));
  } else if (body.has_round_memory()) {
    schedule.on(body.round_memory());
  } else if (body.has_weight_bytes()) {
    budget_.hold_weights(job, body.weight_bytes());
  } else if (body.has_progress()) {
    schedule.on(from_wire(body.progress()));
    last_progress_ = now;
  } else if (body.has_fault()) {
    fail_after_accepted_calls(job, from_wire(body.fault()));
  } else {
    proto::fail(ErrorCode::connection, "a message that is not for the sequencer");
  }
}

wire::Registration& Sequencer::answer(std::uint32_t home, const wire::Join& join, JobId job) {
  wire::Registration& registration =
      *orders_.emplace_back(Message{.job = job, .home = home}).body.mutable_registration();
  registration.set_connection(join.connection());
  registration.set_rank(join.rank());
  return registration;
}

void Sequencer::refuse(std::uint32_t home, const wire::Join& join, const Error& reason) {
  set_error(answer(home, join, {}), reason);
}

Error Sequencer::refusal_at_limit(const std::string& job) const {
  return {ErrorCode::connection, concat("job '", job, "' is refused: the server has its limit of ",
                                        settings_.most_jobs(), " jobs at once, which --jobs sets")};
}

bool Sequencer::admit(std::uint32_t home, const wire::Join& join, Instant now) {
  const JobId job{index_of(last_admitted_) + 1};
  std::optional<wire::JobLimits> job_limits;
  if (!stop_by_) {
    job_limits = budget_.admit(job, join.size());
  }
  JoiningJob joining{.joined = std::vector<bool>(join.size()),
                     .missing = join.size(),
                     .deadline = now + settings_.join_timeout};
  if (job_limits) {
    last_admitted_ = job;
    job_limits->set_stripe_size(settings_.storage.stripe_size);
    job_limits->set_rearranger(proto::index_of(settings_.rearranger));
    joining.job = job;
    joining.job_limits = *job_limits;
    joining_[join.name()] = std::move(joining);
    schedules_.emplace(job, Schedule());
    close_order_.admit(job, ModelId{join.model()});
    wire::Admit& admission = *tell_all(job).mutable_admit();
    *admission.mutable_job() = join;
    *admission.mutable_job_limits() = *job_limits;
  } else if (stop_by_) {
    refuse(home, join,
           {ErrorCode::connection, "job '" + join.name() + "' is refused: the server is stopping"});
  } else if (std::ranges::any_of(schedules_, [](const auto& each) { return each.second.ending(); })) {
    queued_.push_back({.home = home, .join = join, .deadline = joining.deadline});
  } else {
    // The job's other ranks are refused too, even if a place becomes free before they connect.
    joining.failure = refusal_at_limit(join.name());
    joining_[join.name()] = std::move(joining);
  }
  return joining_.contains(join.name());
}

void Sequencer::join(std::uint32_t home, const wire::Join& join, Instant now) {
  if (!joining_.contains(join.name())) {
    const bool is_joining = admit(home, join, now);
    if (!is_joining) {
      return;
    }
  }
  JoiningJob& joining = joining_.at(join.name());
  const JobId job = joining.job;
  const bool fits = join.size() == joining.joined.size() && !joining.joined[join.rank()];
  if (!fits && joining.failure && joining.failure->code() != ErrorCode::disagreement) {
    refuse(home, join,
           within("each launch needs a job name of its own, and an earlier '" + join.name() + "' has failed",
                  *joining.failure));
    return;
  }
  if (!fits) {
    fail(job, {ErrorCode::disagreement,
               join.size() == joining.joined.size()
                   ? concat("two processes connected as rank ", join.rank(), " of job '", join.name(),
                            "'; each launch needs a job name of its own")
                   : concat("rank ", join.rank(), " says that job '", join.name(), "' has ", join.size(),
                            " ranks, and another that it has ", joining.joined.size())});
  }
  if (joining.failure) {
    refuse(home, join, *joining.failure);
  } else {
    *answer(home, join, job).mutable_job_limits() = joining.job_limits;
  }
  if (fits) {
    joining.joined[join.rank()] = true;
    --joining.missing;
    while (joining.missing > 0 && joining.joined[joining.first_absent]) {
      ++joining.first_absent;
    }
    joining.read_ahead_bytes = std::min(joining.read_ahead_bytes, join.read_ahead_bytes());
  }
  if (joining.missing == 0) {
    if (!joining.failure) {
      tell_all(job).set_all_joined(joining.read_ahead_bytes);
    }
    joining_.erase(join.name());
  }
}

void Sequencer::fail(JobId job, const Error& error) {
  const auto found = schedules_.find(job);
  if (found == schedules_.end()) {
    return;
  }
  const bool newly_failed = found->second.fail(error);
  if (!newly_failed) {
    return;
  }
  tell_all(job).set_freeze(true);
  for (auto& [name, joining] : joining_) {
    if (joining.job == job) {
      joining.failure = error;
    }
  }
}

// A failure stops the job's credit, so it waits until the accepted calls have theirs.
void Sequencer::fail_after_accepted_calls(JobId job, const Error& error) {
  if (schedules_.at(job).owes_accepted_calls() || postponed_failures_.contains(job)) {
    postponed_failures_.emplace(job, error);
  } else {
    fail(job, error);
  }
}

// Accepted calls come to a standstill only if a rank has broken the protocol.
void Sequencer::take_up_postponed_failures(Instant now) {
  if (std::ranges::any_of(schedules_, [](const auto& each) { return each.second.in_step(); })) {
    last_progress_ = now;
  }
  std::erase_if(postponed_failures_, [&](const auto& each) {
    const auto found = schedules_.find(each.first);
    const bool is_due = found == schedules_.end() || !found->second.owes_accepted_calls() ||
                        now - last_progress_ > settings_.timeout;
    if (is_due) {
      fail(each.first, each.second);
    }
    return is_due;
  });
}

void Sequencer::expire(Instant now) {
  std::erase_if(queued_, [&](const QueuedJoin& waiting) {
    if (now >= waiting.deadline) {
      refuse(waiting.home, waiting.join, refusal_at_limit(waiting.join.name()));
    }
    return now >= waiting.deadline;
  });
  for (const auto& [name, joining] : joining_) {
    if (now >= joining.deadline) {
      fail(joining.job, {ErrorCode::connection,
                         concat("rank ", joining.first_absent, " of job '", name, "' did not connect within ",
                                std::chrono::duration<double>(settings_.join_timeout).count(), " s (",
                                joining.missing, " of ", joining.joined.size(), " ranks are missing)")});
    }
  }
  std::erase_if(joining_, [&](const auto& each) { return now >= each.second.deadline; });
  if (stop_by_ && now >= *stop_by_) {
    for (const auto& [job, schedule] : schedules_) {
      fail_after_accepted_calls(
          job, {ErrorCode::connection, "the server was stopped before the job had finished"});
    }
  }
  take_up_postponed_failures(now);
}

void Sequencer::advance(JobId job, Schedule& schedule) {
  if (const std::optional<std::uint64_t> accepted =
          postponed_failures_.contains(job) ? std::nullopt : schedule.accept()) {
    close_order_.accept(job, *accepted);
    tell_all(job).set_accepted(*accepted);
  }
  try {
    const std::optional<Position> credit = schedule.grant(budget_.allowance(job));
    if (credit) {
      to_wire(*credit, tell_all(job).mutable_credit());
    }
  } catch (const Error& error) {
    fail(job, error);
  }
  budget_.hold(job, schedule.held());
  while (auto step = schedule.step(budget_.allowance(job), close_order_.unheld_calls(job))) {
    close_order_.note_stepped(job, step->limit().call());
    if (const auto failed = failed_closes_.find(close_order_.model_of(job)); failed != failed_closes_.end()) {
      to_wire(failed->second, step->mutable_failed_close());
    }
    *tell_all(job).mutable_step() = std::move(*step);
  }
}

std::vector<Message> Sequencer::take_orders(Instant now) {
  last_busy_ = schedules_.empty() && !local_jobs_.has_jobs() ? last_busy_ : now;
  const std::size_t ended = std::erase_if(schedules_, [&](const auto& each) {
    if (each.second.over()) {
      set_error(*tell_all(each.first).mutable_end(), each.second.failure());
      budget_.release(each.first);
      close_order_.end(each.first);
    }
    return each.second.over();
  });
  if (ended > 0) {
    for (const QueuedJoin& waiting : std::exchange(queued_, {})) {
      join(waiting.home, waiting.join, now);
    }
  }
  expire(now);
  if (settings_.idle_timeout.count() > 0 && schedules_.empty() &&
      now - last_busy_ >= settings_.idle_timeout) {
    stop(settings_.grace, now);
  }
  for (auto& [job, schedule] : schedules_) {
    advance(job, schedule);
  }
  if (stop_by_ && schedules_.empty() && local_jobs_.has_stopped() && !exited_) {
    exited_ = true;
    tell_all({}).set_exit(true);
  }
  return std::exchange(orders_, {});
}

std::optional<std::uint32_t> Sequencer::first_absent_rank(JobId job) const {
  const auto joining = std::ranges::find(joining_, job, [](const auto& each) { return each.second.job; });
  return joining == joining_.end() ? std::nullopt : std::optional(joining->second.first_absent);
}

}  // namespace millrace::server
