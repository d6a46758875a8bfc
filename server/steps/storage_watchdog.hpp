// Distinguishes a step that hangs from one that is only long. The caller supplies the time.
#pragma once

#include <chrono>
#include <optional>

#include "proto/wire/messages.hpp"

namespace millrace::server {

struct RunningStep {
  proto::Instant began;
  std::uint64_t bytes_moved = 0;  // by the thread that carries out steps, since it started
};

// Aggregators wait for each other within a step. So a step hangs only if none of them has moved a byte for
// the timeout, and an aggregator that moves bytes in a long step reports that to the others.
class StorageWatchdog {
 public:
  explicit StorageWatchdog(std::chrono::milliseconds timeout) : timeout_(timeout) {}

  // Returns whether this aggregator has moved bytes in a long step since the previous call.
  bool look(const std::optional<RunningStep>& step, proto::Instant now) {
    const bool worked = step && step->bytes_moved != bytes_moved_;
    bytes_moved_ = step ? step->bytes_moved : bytes_moved_;
    last_progress_ = !step || worked ? now : std::max(last_progress_, step->began);
    return worked && now - step->began >= timeout_ / reports_per_timeout;
  }

  // Whether it is time to tell the parent that this aggregator, or one below it, is moving bytes. A result of
  // true starts the next interval.
  bool should_report(proto::Instant now) {
    const bool due = now - reported_ >= timeout_ / reports_per_timeout;
    reported_ = due ? now : reported_;
    return due;
  }

  void note_work_elsewhere(proto::Instant now) { last_progress_ = now; }

  proto::Instant last_progress() const { return last_progress_; }

 private:
  static constexpr int reports_per_timeout = 8;

  std::chrono::milliseconds timeout_;
  std::uint64_t bytes_moved_ = 0;
  proto::Instant last_progress_;
  proto::Instant reported_;
};

}  // namespace millrace::server
