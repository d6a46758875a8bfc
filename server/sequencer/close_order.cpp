#include "server/sequencer/close_order.hpp"

#include <algorithm>

namespace millrace::server {

using namespace proto;

namespace {

// Whether the call could put a file ahead of a close, or bring up to date one that is being read.
bool follows_models_closes(const wire::Call& call) {
  if (call.has_open()) {
    return is_for_writing(call.open());
  }
  return !call.transfer().has_read_as() && call.file_action().how() != wire::FileAction::ABANDON &&
         !call.has_decompose() && !call.has_free_decomposition() && !call.has_get_all() &&
         !call.has_cached_reads() && !call.has_pool();
}

}  // namespace

void CloseOrder::hold_next_call(JobId job, bool behind_model, const std::vector<NameHash>& names) {
  JobOrder& held = jobs_.at(job);
  for (const auto& [id, other] : jobs_) {
    const bool all = behind_model && other.model == held.model;
    if (id == job || (!all && names.empty())) {
      continue;
    }
    const std::uint64_t until = other.log.end_of_last({.all = all, .names = names}, other.log.accepted());
    if (until > 0 && until > held.latest_holds[id]) {
      held.latest_holds[id] = until;
      held.holds.push_back({.call = held.log.described(), .by = id, .until = until});
    }
  }
}

void CloseOrder::describe(JobId job, const wire::Calls& calls) {
  CloseLog& log = jobs_.at(job).log;
  bool is_behind_model = false;
  for (const wire::Call& call : calls.calls()) {
    if (call.has_open()) {
      hold_next_call(job, false, wire::from_wire(call.open().names()));
    }
    if (!is_behind_model && follows_models_closes(call)) {
      hold_next_call(job, true, {});
      is_behind_model = true;
    }
    log.describe(call);
  }
}

void CloseOrder::begin_local(JobId job, const wire::LocalClose& close) {
  JobOrder& local = jobs_[job];
  local.model = ModelId{close.model()};
  local.log.add_accepted(close);
}

void CloseOrder::end_local(JobId job, std::uint64_t calls) {
  CloseLog& log = jobs_[job].log;
  log.forget_before(calls);
  if (!log.has_any_before(UINT64_MAX)) {
    end(job);
  }
}

std::uint64_t CloseOrder::unheld_calls(JobId job) {
  JobOrder& held = jobs_.at(job);
  for (; !held.holds.empty(); held.holds.pop_front()) {
    const Hold& hold = held.holds.front();
    if (const auto other = jobs_.find(hold.by);
        other != jobs_.end() && other->second.log.has_any_before(hold.until)) {
      return std::min(hold.call, held.first_held);
    }
  }
  held.latest_holds.clear();
  return held.first_held;
}

}  // namespace millrace::server
