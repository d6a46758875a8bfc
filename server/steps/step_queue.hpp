// The queues between an aggregator's two threads. Each job has at most two steps in them.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "proto/net/sockets.hpp"
#include "server/steps/step_input.hpp"
#include "server/telemetry/status.hpp"

namespace millrace::server {

class StepQueue {
 public:
  // For the network thread.
  void push(StepInput input);
  void close();
  std::vector<StepResult> take_results();
  StorageStatus status() const;
  std::optional<proto::Instant> busy_since() const;
  const proto::WakeupEvent& wakeup() const { return wakeup_; }

  // For the thread that calls MPI. pop() sleeps until there is a step, and returns nothing once the queue is
  // closed and empty.
  std::optional<StepInput> pop();
  void finish(StepResult result, StorageStatus status);

 private:
  mutable std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<StepInput> inputs_;
  std::vector<StepResult> results_;
  StorageStatus status_;
  std::optional<proto::Instant> busy_since_;
  bool closed_ = false;
  proto::WakeupEvent wakeup_;
};

}  // namespace millrace::server
