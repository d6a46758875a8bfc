// What an aggregator's network thread remembers for its status.
#pragma once

#include <deque>
#include <map>

#include "proto/wire/messages.hpp"
#include "server/telemetry/status.hpp"

namespace millrace::server {

class JobHistory {
 public:
  static constexpr std::size_t most_ended_jobs = 100;  // the oldest is forgotten

  explicit JobHistory(proto::Instant now) : samples_{{.time = now, .bytes_written = 0, .bytes_read = 0}} {}

  void admitted(proto::JobId job, const wire::Join& join);
  void ended(proto::JobId job, std::uint64_t calls);

  // A rank that has finished says goodbye after its job has ended.
  void left(proto::JobId job, std::uint32_t rank, const wire::Goodbye& goodbye);

  // Rates are taken over the samples of the last five seconds.
  void sample(proto::Instant now, const StorageStatus& storage);

  // Adds the jobs to `status`, and the rates of reading and writing, computed from its byte counts.
  void fill_in(AggregatorStatus& status, proto::Instant now) const;

 private:
  struct Sample {
    proto::Instant time;
    std::uint64_t bytes_written;
    std::uint64_t bytes_read;
  };

  std::map<proto::JobId, JobStatus> jobs_;
  std::deque<proto::JobId> ended_;
  std::uint64_t admitted_ = 0;
  std::uint64_t admitted_locally_ = 0;
  std::deque<Sample> samples_;
};

}  // namespace millrace::server
