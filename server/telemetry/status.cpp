#include "server/telemetry/status.hpp"

#include <ctime>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "proto/base/errors.hpp"

// Phases are named in the JSON.
template <>
struct nlohmann::adl_serializer<millrace::server::PhaseSeconds> {
  static void to_json(json& out, const millrace::server::PhaseSeconds& seconds) {
    for (std::size_t phase = 0; phase < seconds.size(); ++phase) {
      out[std::string(millrace::server::phase_names[phase].key)] = seconds[phase];
    }
  }

  static void from_json(const json& in, millrace::server::PhaseSeconds& seconds) {
    for (std::size_t phase = 0; phase < seconds.size(); ++phase) {
      seconds[phase] = in.at(std::string(millrace::server::phase_names[phase].key));
    }
  }
};

namespace millrace::server {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FileStatus, job, path, id, writable, bytes_written, bytes_read, failed,
                                   stored)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LocalCounts, failures, files_opened, files_stored, files_unfinished,
                                   files_rounded, jobs_admitted)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankTimes, rank, connected_s, blocked_s, staging_s, results_s, jobs,
                                   calls_s)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(JobStatus, id, name, ranks, calls, stall, stall_s, ended, ranks_reported,
                                   slowest, program, closing)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AggregatorStatus, steps, bytes_written, bytes_read, phases_s, steps_cpu_s,
                                   open_files, evictions, failures, files_opened, files_stored,
                                   files_unfinished, files_rounded, rounded, weights_bytes, files, aggregator,
                                   host, pid, uptime_s, in_step_s, network_cpu_s, write_bytes_per_s,
                                   read_bytes_per_s, peak_rss_bytes, memory_budget_bytes, memory_used_bytes,
                                   open_files_limit, connections, jobs_admitted, jobs, local)

namespace {

using Json = nlohmann::json;

std::string text_of(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

void merge(JobStatus& all, const JobStatus& part) {
  all.ended = all.ended || part.ended;
  all.ranks_reported += part.ranks_reported;
  if (part.slowest.blocked_s > all.slowest.blocked_s) {
    all.slowest = part.slowest;
  }
  if (part.program.blocked_s > all.program.blocked_s) {
    all.program = part.program;
  }
  if (all.stall.empty()) {
    all.stall = part.stall;
    all.stall_s = part.stall_s;
  }
  all.calls = std::min(all.calls, part.calls);
}

void merge(FileStatus& all, const FileStatus& part) {
  all.bytes_written += part.bytes_written;
  all.bytes_read += part.bytes_read;
  all.failed = all.failed || part.failed;
}

template <class Item, class Status>
std::vector<Item> merged(const std::vector<AggregatorStatus>& statuses, std::vector<Item> Status::*list) {
  std::map<std::uint64_t, Item> by_id;
  for (const AggregatorStatus& status : statuses) {
    for (const Item& part : status.*list) {
      const auto [all, first] = by_id.try_emplace(part.id, part);
      if (!first) {
        merge(all->second, part);
      }
    }
  }
  std::vector<Item> items;
  items.reserve(by_id.size());
  for (auto& [id, item] : by_id) {
    items.push_back(std::move(item));
  }
  return items;
}

}  // namespace

Overview::Overview(std::vector<AggregatorStatus> statuses)
    : aggregators(std::move(statuses)),
      jobs(merged(aggregators, &AggregatorStatus::jobs)),
      files(merged(aggregators, &AggregatorStatus::files)) {
  AggregatorStatus& first = aggregators.front();
  for (const AggregatorStatus& each : aggregators) {
    first.failures += each.local.failures;
    first.files_opened += each.local.files_opened;
    first.files_stored += each.local.files_stored;
    first.files_unfinished += each.local.files_unfinished;
    first.files_rounded += each.local.files_rounded;
    first.jobs_admitted += each.local.jobs_admitted;
  }
}

std::uint64_t process_memory(std::string_view label) {
  std::ifstream status("/proc/self/status");
  std::uint64_t kibibytes = 0;
  for (std::string word; status >> word && word != label;) {
  }
  status >> kibibytes;
  return kibibytes << 10U;
}

double thread_cpu_s() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

std::string to_json(const AggregatorStatus& status) {
  return text_of(status);
}

std::string to_json(const Overview& overview) {
  Json aggregators = overview.aggregators;
  for (Json& each : aggregators) {
    each.erase("jobs");
    each.erase("files");
  }
  return text_of({{"aggregators", aggregators}, {"jobs", overview.jobs}, {"files", overview.files}});
}

std::string json_string(const std::string& text) {
  return text_of(text);
}

AggregatorStatus status_from_json(const std::string& text) {
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    proto::fail(ErrorCode::connection, "the server's status is not that of this release: ", error.what());
  }
}

}  // namespace millrace::server
