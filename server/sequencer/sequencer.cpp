#include "server/sequencer/sequencer.hpp"

#include <algorithm>
#include <utility>

#include "proto/base/errors.hpp"

namespace millrace::server {

using namespace proto;

Sequencer::Sequencer(Settings settings, std::uint32_t aggregators, Instant now)
    : settings_(std::move(settings)),
      budget_(settings_.memory, settings_.jobs, aggregators),
      last_busy_(now),
      last_progress_(now) {}

void Sequencer::tell_all(JobId job, Body body) {
  orders_.push_back({.job = job, .body = std::move(body)});
}

void Sequencer::on(Message message, Instant now) {
  if (const auto* request = std::get_if<Join>(&message.body)) {
    join(message.home.value_or(0), *request, now);
    return;
  }
  if (const auto* stop = std::get_if<Stop>(&message.body)) {
    stop_by_ = std::min(stop_by_.value_or(Instant::max()), now + stop->grace);
    return;
  }
  if (std::holds_alternative<StorageProgress>(message.body)) {
    tell_all({}, StorageProgress{});
    return;
  }
  if (std::holds_alternative<AwaitCloses>(message.body)) {
    orders_.push_back(std::move(message));  // it follows every Accepted so far to its aggregator
    return;
  }
  const auto found = schedules_.find(message.job);
  if (found == schedules_.end()) {
    return;  // the job ended while the message was on its way
  }
  Schedule& schedule = found->second;
  std::visit(Overloaded{[&](Calls& calls) {
                          schedule.on(calls);
                          close_order_.describe(message.job, calls);
                          tell_all(message.job, std::move(calls));
                        },
                        [&](Access& access) { schedule.on(std::move(access)); },
                        [&](RoundMemory& round_memory) { schedule.on(round_memory); },
                        [&](WeightMemory& weights) { budget_.hold_weights(message.job, weights.bytes); },
                        [&](Progress& progress) {
                          schedule.on(progress);
                          last_progress_ = now;
                        },
                        [&](Fault& fault) { fail_after_accepted_calls(message.job, fault.error); },
                        [](auto&) {
                          proto::fail(ErrorCode::connection, "a message that is not for the sequencer");
                        }},
             message.body);
}

void Sequencer::refuse(std::uint32_t home, const Join& join, const Error& reason) {
  orders_.push_back(
      {.body =
           Registration{
               .connection = join.connection, .rank = join.rank, .job_limits = {}, .refusal = reason},
       .home = home});
}

bool Sequencer::admit(std::uint32_t home, const Join& join, Instant now) {
  const JobId job{jobs_admitted_ + 1};
  std::optional<JobLimits> job_limits;
  if (!stop_by_) {
    job_limits = budget_.admit(job, join.size);
  }
  JoiningJob joining{
      .joined = std::vector<bool>(join.size), .missing = join.size, .deadline = now + settings_.join_timeout};
  if (job_limits) {
    ++jobs_admitted_;
    job_limits->stripe_size = settings_.storage.stripe_size;
    job_limits->rearranger = settings_.rearranger;
    joining.job = job;
    joining.job_limits = *job_limits;
    joining_[join.name] = std::move(joining);
    schedules_.emplace(job, Schedule());
    close_order_.admit(job, join.model);
    tell_all(job, Admit{.name = join.name,
                        .size = join.size,
                        .job_limits = *job_limits,
                        .model = join.model,
                        .closing = join.closing});
  } else if (stop_by_) {
    refuse(home, join, {ErrorCode::connection, "job '" + join.name + "' is refused: the server is stopping"});
  } else if (std::ranges::any_of(schedules_, [](const auto& each) { return each.second.ending(); })) {
    queued_.emplace_back(home, join);
  } else {
    // The job's other ranks are refused too, even if a place becomes free before they connect.
    joining.failure.emplace(ErrorCode::connection,
                            concat("job '", join.name, "' is refused: the server has its limit of ",
                                   settings_.jobs, " jobs at once, which --jobs sets"));
    joining_[join.name] = std::move(joining);
  }
  return joining_.contains(join.name);
}

void Sequencer::join(std::uint32_t home, const Join& join, Instant now) {
  if (!joining_.contains(join.name)) {
    const bool is_joining = admit(home, join, now);
    if (!is_joining) {
      return;
    }
  }
  JoiningJob& joining = joining_.at(join.name);
  const JobId job = joining.job;
  const bool fits = join.size == joining.joined.size() && !joining.joined[join.rank];
  if (!fits && joining.failure && joining.failure->code() != ErrorCode::disagreement) {
    refuse(home, join,
           within("each launch needs a job name of its own, and an earlier '" + join.name + "' has failed",
                  *joining.failure));
    return;
  }
  if (!fits) {
    fail(job, {ErrorCode::disagreement,
               join.size == joining.joined.size()
                   ? concat("two processes connected as rank ", join.rank, " of job '", join.name,
                            "'; each launch needs a job name of its own")
                   : concat("rank ", join.rank, " says that job '", join.name, "' has ", join.size,
                            " ranks, and another that it has ", joining.joined.size())});
  }
  if (joining.failure) {
    refuse(home, join, *joining.failure);
  } else {
    orders_.push_back(
        {.job = job,
         .body =
             Registration{.connection = join.connection, .rank = join.rank, .job_limits = joining.job_limits},
         .home = home});
  }
  if (fits) {
    joining.joined[join.rank] = true;
    --joining.missing;
    while (joining.missing > 0 && joining.joined[joining.first_absent]) {
      ++joining.first_absent;
    }
    joining.least_staging = std::min(joining.least_staging, join.staging);
  }
  if (joining.missing == 0) {
    if (!joining.failure) {
      tell_all(job, AllJoined{joining.least_staging});
    }
    joining_.erase(join.name);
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
  tell_all(job, Freeze{});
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
  if (const std::optional<Accepted> accepted =
          postponed_failures_.contains(job) ? std::nullopt : schedule.accept()) {
    close_order_.accept(job, accepted->calls);
    tell_all(job, *accepted);
  }
  try {
    const std::optional<Credit> credit = schedule.grant(budget_.allowance(job));
    if (credit) {
      tell_all(job, *credit);
    }
  } catch (const Error& error) {
    fail(job, error);
  }
  budget_.hold(job, schedule.held());
  while (auto step = schedule.step(budget_.allowance(job), close_order_.unheld_calls(job))) {
    close_order_.note_stepped(job, step->limit.call);
    tell_all(job, std::move(*step));
  }
}

std::vector<Message> Sequencer::take_orders(Instant now) {
  last_busy_ = schedules_.empty() ? last_busy_ : now;
  const std::size_t ended = std::erase_if(schedules_, [&](const auto& each) {
    if (each.second.over()) {
      tell_all(each.first, End{each.second.failure()});
      budget_.release(each.first);
      close_order_.end(each.first);
    }
    return each.second.over();
  });
  if (ended > 0) {
    for (const auto& [home, waiting] : std::exchange(queued_, {})) {
      join(home, waiting, now);
    }
  }
  expire(now);
  if (settings_.idle_timeout.count() > 0 && schedules_.empty() &&
      now - last_busy_ >= settings_.idle_timeout) {
    stop_by_ = stop_by_.value_or(now + settings_.grace);
  }
  for (auto& [job, schedule] : schedules_) {
    advance(job, schedule);
  }
  if (stop_by_ && schedules_.empty() && !exited_) {
    exited_ = true;
    tell_all({}, Exit{});
  }
  return std::exchange(orders_, {});
}

std::optional<std::uint32_t> Sequencer::first_absent_rank(JobId job) const {
  const auto joining = std::ranges::find(joining_, job, [](const auto& each) { return each.second.job; });
  return joining == joining_.end() ? std::nullopt : std::optional(joining->second.first_absent);
}

}  // namespace millrace::server
