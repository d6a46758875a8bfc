// The queues between an aggregator's two threads. Each job has at most two steps in them.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "proto/sockets.hpp"
#include "server/jobs/work.hpp"
#include "server/telemetry/status.hpp"

namespace millrace::server {

class StepQueue {
 public:
  // For the network thread.
  void push(Work work);
  void close();
  std::vector<Done> take_done();
  StorageStatus status() const;
  std::optional<proto::Instant> busy_since() const;
  const proto::Doorbell& doorbell() const { return doorbell_; }

  // For the thread that calls MPI. It sleeps until there is work; none after close().
  std::optional<Work> pop();
  void finish(Done done, StorageStatus status);

 private:
  mutable std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<Work> work_;
  std::vector<Done> done_;
  StorageStatus status_;
  std::optional<proto::Instant> busy_since_;
  bool closed_ = false;
  proto::Doorbell doorbell_;
};

}  // namespace millrace::server
