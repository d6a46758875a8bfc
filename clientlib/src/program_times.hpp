// A rank's times, added up over the jobs that its process runs one after another on one server.
#pragma once

#include <string>

#include "clientlib/src/settings.hpp"
#include "proto/messages.hpp"

namespace millrace::client {

class ProgramTimes {
 public:
  // Goes on from the last job that ended in this process with the same rank, size and server.
  ProgramTimes(const Settings& settings, std::string server, proto::Instant connected);

  proto::Timesheet total_with(const proto::Timesheet& of_job) const;

  // Leaves the total for the next job.
  void finish_job(const proto::Timesheet& of_job) const;

  struct Total {
    std::string server;
    proto::Instant first_connected;
    proto::Timesheet times{.jobs = 0};
  };

 private:
  std::pair<std::uint32_t, std::uint32_t> rank_and_size_;
  proto::Instant connected_;
  Total earlier_;
};

}  // namespace millrace::client
