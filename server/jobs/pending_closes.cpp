#include "server/jobs/pending_closes.hpp"

#include <algorithm>

namespace millrace::server {

using namespace proto;

void PendingCloses::admit(JobId job, const wire::Join& join) {
  jobs_[job] = {.name = join.name(), .model = ModelId{join.model()}};
}

void PendingCloses::count(const CloseLog::Close& close, int change) {
  for (const NameHash name : close.names) {
    counts_->by_name[CloseCounts::slot_of(name)] += change;
  }
  counts_->closes += change;
  counts_->all += change;
}

void PendingCloses::describe(JobId job, const wire::Calls& calls) {
  CloseLog& log = jobs_.at(job).log;
  for (const wire::Call& call : calls.calls()) {
    if (const CloseLog::Close* close = log.describe(call)) {
      count(*close, 1);
    }
  }
}

void PendingCloses::note_carried_out(JobId job, std::uint64_t calls) {
  const std::vector<CloseLog::Close> closes = jobs_.at(job).log.forget_before(calls);
  if (closes.empty()) {
    return;
  }
  for (const CloseLog::Close& close : closes) {
    count(close, -1);
  }
  for (Waiter& waiter : waiters_) {
    if (const auto awaited = waiter.calls.find(job);
        awaited != waiter.calls.end() && awaited->second <= calls) {
      waiter.calls.erase(awaited);
      set_error(waiter.request, failure_of(ModelId{waiter.request.model()}));
    }
  }
}

void PendingCloses::end(JobId job) {
  note_carried_out(job, UINT64_MAX);
  jobs_.erase(job);
}

void PendingCloses::begin_local(JobId job, const wire::LocalClose& close) {
  JobCloses& local = jobs_[job];
  local.name = close.job_name();
  local.model = ModelId{close.model()};
  count(local.log.add_accepted(close), 1);
}

void PendingCloses::end_local(JobId job, std::uint64_t calls) {
  if (jobs_.contains(job)) {
    note_carried_out(job, calls);
  }
  if (!has_any_before(job, UINT64_MAX)) {
    jobs_.erase(job);
  }
}

std::map<JobId, std::uint64_t> PendingCloses::accepted_of_shared_jobs(ModelId model) const {
  std::map<JobId, std::uint64_t> calls;
  for (auto each = jobs_.begin(); each != jobs_.end() && !is_local(each->first); ++each) {
    const CloseLog& log = each->second.log;
    if (each->second.model == model && log.has_any_before(log.accepted())) {
      calls[each->first] = log.accepted();
    }
  }
  return calls;
}

bool PendingCloses::has_any_before(JobId job, std::uint64_t calls) const {
  const auto found = jobs_.find(job);
  return found != jobs_.end() && found->second.log.has_any_before(calls);
}

bool PendingCloses::note_failure(ModelId model, const Error& failure) {
  const bool is_first = failures_.emplace(model, failure).second;
  if (is_first) {
    counts_->failed[CloseCounts::slot_of(model)] = true;
    ++counts_->all;
  }
  return is_first;
}

std::optional<Error> PendingCloses::failure_of(ModelId model) const {
  const auto found = failures_.find(model);
  return found == failures_.end() ? std::nullopt : std::optional(found->second);
}

std::uint64_t PendingCloses::acceptable(JobId job, std::uint64_t agreed) const {
  const CloseLog& log = jobs_.at(job).log;
  return std::max(log.accepted(), log.end_of_last({.all = true, .names = {}}, agreed));
}

bool PendingCloses::is_in_doubt(const wire::AwaitCloses& request) const {
  return std::ranges::any_of(jobs_, [&](const auto& each) {
    const JobCloses& job = each.second;
    return job.log.end_of_last(job.choice(request), UINT64_MAX) > job.log.accepted();
  });
}

void PendingCloses::await(wire::AwaitCloses request) {
  Waiter& waiter = waiters_.emplace_back();
  for (const auto& [id, job] : jobs_) {
    if (const std::uint64_t calls = job.log.end_of_last(job.choice(request), job.log.accepted()); calls > 0) {
      waiter.calls[id] = calls;
    }
  }
  if (waiter.calls.size() == 1 && !request.sole_job().empty() &&
      jobs_.at(waiter.calls.begin()->first).name == request.sole_job()) {
    waiter.calls.clear();
  } else {
    request.clear_sole_job();
  }
  request.clear_error();
  set_error(request, failure_of(ModelId{request.model()}));
  request.set_had_to_wait(!waiter.calls.empty());
  waiter.request = std::move(request);
}

std::vector<wire::AwaitCloses> PendingCloses::take_answers() {
  std::vector<wire::AwaitCloses> answers;
  std::erase_if(waiters_, [&](const Waiter& waiter) {
    if (waiter.calls.empty()) {
      answers.push_back(waiter.request);
    }
    return waiter.calls.empty();
  });
  return answers;
}

}  // namespace millrace::server
