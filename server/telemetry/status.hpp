// The status that an aggregator reports. The members' names are the keys of the JSON.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "server/system/timeline.hpp"

namespace millrace::server {

struct FileStatus {
  std::string job;
  std::string path;
  std::uint64_t id = 0;  // counts the files that the server has opened
  bool writable = false;
  std::uint64_t bytes_written = 0;  // by this aggregator, before compression
  std::uint64_t bytes_read = 0;
  bool failed = false;
  bool stored = false;  // closed with success, after writing
};

// Of one aggregator's local jobs. An Overview adds these to the counts of aggregator 0, which are the
// server's.
struct LocalCounts {
  std::uint64_t failures = 0;
  std::uint64_t files_opened = 0;
  std::uint64_t files_stored = 0;
  std::uint64_t files_unfinished = 0;
  std::uint64_t files_rounded = 0;
  std::uint64_t jobs_admitted = 0;
};

// Kept by the thread that carries out the steps.
struct StorageStatus {
  std::uint64_t steps = 0;
  std::uint64_t bytes_written = 0;
  std::uint64_t bytes_read = 0;
  PhaseSeconds phases_s{};
  double steps_cpu_s = 0;
  std::uint64_t open_files = 0;  // in the pool
  std::uint64_t evictions = 0;
  std::uint64_t failures = 0;
  std::uint64_t files_opened = 0;
  std::uint64_t files_stored = 0;
  std::uint64_t files_unfinished = 0;  // were to be written, and failed or were abandoned
  std::uint64_t files_rounded = 0;     // by a [[file]] rule
  std::vector<std::string> rounded;    // the paths of the first of those; only on aggregator 0
  std::uint64_t weights_bytes = 0;     // that regridding takes now
  std::vector<FileStatus> files;
  LocalCounts local;
};

// The times that a rank reported in its Goodbye; see proto::TimeReport.
struct RankTimes {
  std::uint32_t rank = 0;
  double connected_s = 0;
  double blocked_s = 0;
  double staging_s = 0;
  double results_s = 0;
  std::uint64_t jobs = 1;
  std::map<std::string, double> calls_s;  // blocked_s, by the kind of call
};

struct JobStatus {
  std::uint64_t id = 0;
  std::string name;
  std::uint32_t ranks = 0;
  std::uint64_t calls = 0;  // carried out
  std::string stall;        // who it is waiting for, if for anybody
  double stall_s = 0;       // and for about how long
  bool ended = false;
  std::uint32_t ranks_reported = 0;  // among the ranks whose home is this aggregator
  RankTimes slowest;                 // of those, the one that was blocked longest
  RankTimes program;                 // likewise, with the jobs that the same processes finished before
  std::string closing = "by-call";   // see proto::Closing
};

struct AggregatorStatus : StorageStatus {
  std::uint32_t aggregator = 0;
  std::string host;
  std::uint64_t pid = 0;
  double uptime_s = 0;
  double in_step_s = 0;  // for how long the present step has lasted
  double network_cpu_s = 0;
  double write_bytes_per_s = 0;
  double read_bytes_per_s = 0;
  std::uint64_t peak_rss_bytes = 0;
  std::uint64_t memory_budget_bytes = 0;
  std::uint64_t memory_used_bytes = 0;
  std::uint64_t open_files_limit = 0;
  std::uint64_t connections = 0;
  std::uint64_t jobs_admitted = 0;
  std::vector<JobStatus> jobs;  // with the latest that have ended
};

// The whole server: jobs and files with the parts of all aggregators put together.
struct Overview {
  explicit Overview(std::vector<AggregatorStatus> statuses);

  template <class Number, class Status>
  Number sum(Number Status::*field) const {
    Number all = 0;
    for (const AggregatorStatus& each : aggregators) {
      all += each.*field;
    }
    return all;
  }

  std::vector<AggregatorStatus> aggregators;  // at least one
  std::vector<JobStatus> jobs;
  std::vector<FileStatus> files;
};

// Of the calling process and thread.
std::uint64_t process_memory(std::string_view label);  // in bytes, by its label in /proc/self/status
double thread_cpu_s();

// The JSON is ASCII. Bytes of a name that are not UTF-8 become U+FFFD.
std::string to_json(const AggregatorStatus& status);
std::string to_json(const Overview& overview);
std::string json_string(const std::string& text);
AggregatorStatus status_from_json(const std::string& text);

}  // namespace millrace::server
