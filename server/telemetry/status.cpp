#include "server/telemetry/status.hpp"

#include <unistd.h>

#include <fstream>
#include <nlohmann/json.hpp>

namespace millrace::server {
namespace {

// getrusage() would count the launcher too: its peak survives exec.
std::uint64_t peak_rss_bytes() {
  std::ifstream status("/proc/self/status");
  std::uint64_t kibibytes = 0;
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  status >> kibibytes;
  return kibibytes << 10U;
}

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FileStatus, job, path, bytes_written, failed)

std::string to_json(const AggregatorStatus& status) {
  auto jobs = nlohmann::json::array();
  for (const JobStatus& job : status.jobs) {
    jobs.push_back(
        {{"name", job.name}, {"ranks", job.ranks}, {"calls", job.calls}, {"stall", job.stall.value_or("")}});
  }
  const nlohmann::json all{{"aggregator", status.aggregator},
                           {"pid", getpid()},
                           {"uptime_s", status.uptime.count()},
                           {"peak_rss_bytes", peak_rss_bytes()},
                           {"memory_budget_bytes", status.memory_budget},
                           {"memory_used_bytes", status.memory_used},
                           {"connections", status.connections},
                           {"steps", status.storage.steps},
                           {"busy_s", status.storage.busy.count()},
                           {"bytes_written", status.storage.bytes_written},
                           {"bytes_read", status.storage.bytes_read},
                           {"open_files", status.storage.open_files},
                           {"evictions", status.storage.evictions},
                           {"failures", status.storage.failures},
                           {"jobs", jobs},
                           {"files", status.storage.files}};
  return all.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace millrace::server
