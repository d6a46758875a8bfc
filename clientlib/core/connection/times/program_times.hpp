// A rank's times, added up over the jobs that its process runs one after another on one server.
#pragma once

#include <string>
#include <thread>

#include "proto/wire/messages.hpp"

namespace millrace::client {

class ProgramTimes {
 public:
  // Starts from the totals of the last job that the calling thread started and finished on this server.
  ProgramTimes(std::string server, proto::Instant connected);

  wire::TimeReport total_with(const wire::TimeReport& of_job) const;

  // Stores the totals for the thread's next job.
  void finish_job(const wire::TimeReport& of_job) const;

  struct Total {
    std::string server;
    proto::Instant first_connected;
    wire::TimeReport times;
  };

 private:
  std::thread::id thread_ = std::this_thread::get_id();
  proto::Instant connected_;
  Total earlier_;
};

}  // namespace millrace::client
