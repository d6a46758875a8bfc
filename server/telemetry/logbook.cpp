#include "server/telemetry/logbook.hpp"

namespace millrace::server {

using namespace proto;
using namespace std::chrono_literals;

void Logbook::admitted(JobId job, const Admit& admission) {
  jobs_[job] = {static_cast<std::uint64_t>(job), admission.name, admission.size};
  ++admitted_;
}

void Logbook::ended(JobId job, std::uint64_t calls) {
  jobs_.at(job).ended = true;
  jobs_.at(job).calls = calls;
  ended_.push_back(job);
  if (ended_.size() > most_ended_jobs) {
    jobs_.erase(ended_.front());
    ended_.pop_front();
  }
}

void Logbook::left(JobId job, std::uint32_t rank, const Goodbye& goodbye) {
  const auto found = jobs_.find(job);
  if (found == jobs_.end() || goodbye.timesheet.connected_us == 0) {
    return;
  }
  JobStatus& status = found->second;
  const auto keep_slowest = [&](RankTimes& slowest, const Timesheet& timesheet) {
    const auto seconds = [](std::uint64_t microseconds) { return 1e-6 * static_cast<double>(microseconds); };
    if (status.ranks_reported == 0 || seconds(timesheet.blocked_us) > slowest.blocked_s) {
      slowest = {.rank = rank,
                 .connected_s = seconds(timesheet.connected_us),
                 .blocked_s = seconds(timesheet.blocked_us),
                 .staging_s = seconds(timesheet.staging_us),
                 .results_s = seconds(timesheet.results_us),
                 .jobs = timesheet.jobs};
    }
  };
  keep_slowest(status.slowest, goodbye.timesheet);
  keep_slowest(status.program, goodbye.program);
  ++status.ranks_reported;
}

void Logbook::sample(Instant now, const StorageStatus& storage) {
  samples_.push_back({now, storage.bytes_written, storage.bytes_read});
  while (samples_.size() > 1 && now - samples_[1].time >= 5s) {
    samples_.pop_front();
  }
}

void Logbook::fill_in(AggregatorStatus& status, Instant now) const {
  const Sample& then = samples_.front();
  if (const double seconds = std::chrono::duration<double>(now - then.time).count(); seconds > 0) {
    status.write_bytes_per_s = static_cast<double>(status.bytes_written - then.bytes_written) / seconds;
    status.read_bytes_per_s = static_cast<double>(status.bytes_read - then.bytes_read) / seconds;
  }
  status.jobs_admitted = admitted_;
  for (const auto& [id, job] : jobs_) {
    status.jobs.push_back(job);
  }
}

}  // namespace millrace::server
