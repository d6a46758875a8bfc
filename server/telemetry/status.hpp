// What an aggregator says about itself when it is asked.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace millrace::server {

struct FileStatus {
  std::string job;
  std::string path;
  std::uint64_t bytes_written = 0;  // by this aggregator
  bool failed = false;
};

// Kept by the thread that carries out the steps.
struct StorageStatus {
  std::uint64_t steps = 0;
  std::uint64_t bytes_written = 0;
  std::uint64_t bytes_read = 0;
  std::chrono::duration<double> busy{};
  std::uint64_t open_files = 0;
  std::uint64_t evictions = 0;
  std::uint64_t failures = 0;
  std::vector<FileStatus> files;
};

struct JobStatus {
  std::string name;
  std::uint32_t ranks = 0;
  std::uint64_t calls = 0;  // carried out
  std::optional<std::string> stall;
};

struct AggregatorStatus {
  std::uint32_t aggregator = 0;
  std::chrono::duration<double> uptime{};
  std::uint64_t memory_budget = 0;
  std::uint64_t memory_used = 0;
  std::uint64_t connections = 0;
  std::vector<JobStatus> jobs;
  StorageStatus storage;
};

// Adds the process's id and its peak memory.
std::string to_json(const AggregatorStatus& status);

}  // namespace millrace::server
