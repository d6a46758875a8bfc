// What a stream has asked of the server and not waited for. All ranks must meet a failure in the same call,
// so an outcome is looked at by the count of steps, and not when it arrives.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>

#include "proto/base/first_failure.hpp"

namespace millrace::client {

class PendingWork {
 public:
  // `wait` may add further work.
  void add(std::int64_t step, std::function<void()> wait) { waits_.emplace_back(step, std::move(wait)); }

  bool has_failed() const { return failed_; }

  // How many syncs shared a flush, in the latest that was waited for. 0 if storage kept up with them.
  void note_syncs_per_flush(std::uint64_t syncs) { syncs_per_flush_ = syncs; }
  std::uint64_t syncs_per_flush() const { return syncs_per_flush_; }

  // Waits for all that was added up to that step, in order, and throws the first failure.
  void wait_until(std::int64_t step) {
    proto::FirstFailure failure;
    for (; !waits_.empty() && waits_.front().first <= step; waits_.pop_front()) {
      failure.guard(waits_.front().second);
      failed_ = failed_ || failure.happened();
    }
    failure.rethrow();
  }

 private:
  std::deque<std::pair<std::int64_t, std::function<void()>>> waits_;
  bool failed_ = false;
  std::uint64_t syncs_per_flush_ = 0;
};

}  // namespace millrace::client
