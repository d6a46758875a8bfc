// The background thread that sends and receives for all jobs of a process, and the staging that they share.
#pragma once

#include <unistd.h>

#include <thread>

#include "clientlib/core/connection/job_links.hpp"
#include "clientlib/core/connection/staging.hpp"
#include "proto/base/errors.hpp"

namespace millrace::client {

class MessagingThread {
 public:
  // A job's place on a thread.
  struct Place {
    std::shared_ptr<MessagingThread> thread;
    std::uint64_t read_ahead_bytes;  // the part of the staging that the job may fill with values read ahead
  };

  // Finds the process's thread, or starts it. Another is started only for a job with another size of staging,
  // one that shares it differently, or a second rank of a job, because ranks that are threads wait for each
  // other. So it is if a job that has lost its server still has room in the staging.
  static Place take_place(const Settings& settings);

  explicit MessagingThread(const Settings& settings);

  // Begins to serve the job, which has a place.
  std::shared_ptr<JobLinks> serve(Joined joined, const Settings& settings);

  // The thread ends with its last job. Until then it serves a job that has left for as long as an aggregator
  // may use that job's room in staging, so that no other job is given the room.
  void give_up_place(const std::string& job);

  Staging& staging() { return staging_; }
  zmq::context_t& context() { return context_; }
  Signals& signals() { return signals_; }

  // For a thread that holds the mutex.
  const std::vector<std::shared_ptr<JobLinks>>& jobs() const { return jobs_; }

  // The MessagingThread whose mutex the calling thread may be holding, or waiting for. A signal handler that
  // finds its own here gets an error instead of a deadlock.
  static inline thread_local const MessagingThread* entered = nullptr;

 private:
  std::optional<std::uint64_t> try_place(const Settings& settings);
  void run();
  bool renew(std::vector<std::shared_ptr<JobLinks>>& served);

  pid_t process_ = getpid();
  std::uint64_t staging_bytes_;
  proto::Arena::Sharing sharing_;

  // ZeroMQ may read the staging until its context has ended, and the context outlives the jobs' sockets.
  Staging staging_;
  zmq::context_t context_ = proto::new_context();
  Signals signals_;
  std::vector<std::shared_ptr<JobLinks>> jobs_;
  std::map<std::string, std::uint64_t> places_;  // the read_ahead_bytes of each job, by its name
  std::thread thread_;
};

// Sets MessagingThread::entered for a scope.
class ReentryGuard {
 public:
  explicit ReentryGuard(const MessagingThread* thread) : before_(MessagingThread::entered) {
    if (thread != nullptr && thread == before_) {
      proto::fail(
          ErrorCode::invalid,
          "a signal handler cannot use the connection whose call it interrupted, or another of its process");
    }
    MessagingThread::entered = thread;
  }
  ReentryGuard(const ReentryGuard&) = delete;
  ReentryGuard& operator=(const ReentryGuard&) = delete;
  ~ReentryGuard() { MessagingThread::entered = before_; }

 private:
  const MessagingThread* before_;
};

}  // namespace millrace::client
