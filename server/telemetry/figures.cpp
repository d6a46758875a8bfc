#include "server/telemetry/figures.hpp"

#include <algorithm>

#include "proto/base/spelling.hpp"

namespace millrace::server {

const JobStatus* most_blocked(const Overview& overview) {
  const auto job = std::ranges::max_element(overview.jobs, {}, [](const JobStatus& each) {
    return std::pair(each.ranks_reported > 0, each.program.blocked_s);
  });
  return job == overview.jobs.end() || job->ranks_reported == 0 ? nullptr : &*job;
}

const JobStatus* relinked_job(const Overview& overview) {
  const auto job = std::find_if(overview.jobs.rbegin(), overview.jobs.rend(), [](const JobStatus& each) {
    return each.closing != name_of(proto::Closing::by_call);
  });
  return job == overview.jobs.rend() ? nullptr : &*job;
}

bool closes(const Overview& overview, proto::Closing closing) {
  const JobStatus* job = relinked_job(overview);
  return job != nullptr && job->closing == name_of(closing);
}

std::vector<std::pair<std::string, double>> calls_by_time(const RankTimes& rank) {
  std::vector<std::pair<std::string, double>> calls(rank.calls_s.begin(), rank.calls_s.end());
  std::ranges::stable_sort(calls, std::greater(), [](const auto& call) { return call.second; });
  return calls;
}

double mean(const Overview& overview, double AggregatorStatus::*field) {
  return overview.sum(field) / static_cast<double>(overview.aggregators.size());
}

PhaseSeconds mean_phases(const Overview& overview) {
  PhaseSeconds seconds{};
  for (const AggregatorStatus& each : overview.aggregators) {
    for (std::size_t phase = 0; phase < seconds.size(); ++phase) {
      seconds[phase] += each.phases_s[phase] / static_cast<double>(overview.aggregators.size());
    }
  }
  return seconds;
}

double own_work_s(const RankTimes& rank) {
  return std::max(0.0, rank.blocked_s - rank.staging_s - rank.results_s);
}

}  // namespace millrace::server
