#include "server/telemetry/job_history.hpp"

#include "proto/base/spelling.hpp"

namespace millrace::server {

using namespace proto;
using namespace std::chrono_literals;

void JobHistory::admitted(JobId job, const wire::Join& join) {
  jobs_[job] = {.id = static_cast<std::uint64_t>(job),
                .name = join.name(),
                .ranks = join.size(),
                .closing = std::string(name_of(enum_of<Closing>(join.closing())))};
  ++(is_local(job) ? admitted_locally_ : admitted_);
}

void JobHistory::ended(JobId job, std::uint64_t calls) {
  jobs_.at(job).ended = true;
  jobs_.at(job).calls = calls;
  ended_.push_back(job);
  if (ended_.size() > most_ended_jobs) {
    jobs_.erase(ended_.front());
    ended_.pop_front();
  }
}

void JobHistory::left(JobId job, std::uint32_t rank, const wire::Goodbye& goodbye) {
  const auto found = jobs_.find(job);
  if (found == jobs_.end() || goodbye.of_job().connected_us() == 0) {
    return;
  }
  JobStatus& status = found->second;
  const auto keep_slowest = [&](RankTimes& slowest, const wire::TimeReport& time_report) {
    const auto seconds = [](std::uint64_t microseconds) { return 1e-6 * static_cast<double>(microseconds); };
    if (status.ranks_reported == 0 || seconds(time_report.blocked_us()) > slowest.blocked_s) {
      slowest = {.rank = rank,
                 .connected_s = seconds(time_report.connected_us()),
                 .blocked_s = seconds(time_report.blocked_us()),
                 .staging_s = seconds(time_report.staging_us()),
                 .results_s = seconds(time_report.results_us()),
                 .jobs = time_report.jobs()};
      for (const auto& time : time_report.calls()) {
        slowest.calls_s[time.call()] = seconds(time.microseconds());
      }
    }
  };
  keep_slowest(status.slowest, goodbye.of_job());
  keep_slowest(status.program, goodbye.of_program());
  ++status.ranks_reported;
}

void JobHistory::sample(Instant now, const StorageStatus& storage) {
  samples_.push_back({.time = now, .bytes_written = storage.bytes_written, .bytes_read = storage.bytes_read});
  while (samples_.size() > 1 && now - samples_[1].time >= 5s) {
    samples_.pop_front();
  }
}

void JobHistory::fill_in(AggregatorStatus& status, Instant now) const {
  const Sample& then = samples_.front();
  if (const double seconds = std::chrono::duration<double>(now - then.time).count(); seconds > 0) {
    status.write_bytes_per_s = static_cast<double>(status.bytes_written - then.bytes_written) / seconds;
    status.read_bytes_per_s = static_cast<double>(status.bytes_read - then.bytes_read) / seconds;
  }
  status.jobs_admitted = admitted_;
  status.local.jobs_admitted = admitted_locally_;
  for (const auto& [id, job] : jobs_) {
    status.jobs.push_back(job);
  }
}

}  // namespace millrace::server
