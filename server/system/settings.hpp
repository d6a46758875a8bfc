// The server's settings, and how its memory is divided.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "millrace/types.hpp"

namespace millrace::server {

constexpr std::uint32_t all_targets = UINT32_MAX;  // as a stripe count; users write -1

struct StorageSettings {
  std::uint32_t open_files = 64;      // the pool's bound on files
  std::uint32_t open_datasets = 256;  // and on HDF5 datasets, over all files
  std::uint64_t stripe_size = 0;      // 0 asks the file system; 1 does not align
  std::uint32_t stripe_count = 0;     // 0 leaves it to the file system
  std::map<std::string, std::string> hints;
  bool verify = false;  // read each write back, on another aggregator
};

// One [[file]] table: how new files with a matching name are stored, whatever the model asks for.
struct FileRule {
  std::string match;  // a glob for the file's name, or for its whole path if it has a '/'
  std::optional<Format> format;
  std::optional<Compression> compression;
  std::optional<int> keep_bits;
  std::vector<std::string> except;  // globs for the variables that `keep_bits` leaves alone
  std::optional<std::uint64_t> stripe_size;
  std::optional<std::uint32_t> stripe_count;

  bool needs_netcdf4() const { return compression.value_or(Compression{}).codec != Codec::none || keep_bits; }
};

// Which reports the server writes when it ends. Only aggregator 0's settings are used.
struct ReportSettings {
  bool summary = false;
  std::filesystem::path trace;
  std::uint64_t trace_memory = 16U << 20;  // on each aggregator
  std::filesystem::path report;
};

// How `memory` is divided among its uses. The last eighth is for the jobs' windows of definitions and puts.
struct MemoryPlan {
  explicit MemoryPlan(std::uint64_t memory)
      : input(memory / 8 * 5), exchange(memory / 8), scratch(memory / 8) {}

  // Regridding weights take from the half of `input` that is lent to jobs.
  std::uint64_t most_for_weights() const { return input / 2; }

  std::uint64_t input;     // the blocks that pieces are assembled in
  std::uint64_t exchange;  // bytes on their way from one aggregator to their writer
  std::uint64_t scratch;   // storage's working memory
};

// The same on every aggregator.
struct Settings {
  std::filesystem::path contact;
  std::uint64_t memory = 256U << 20;              // each aggregator's budget for data
  std::optional<std::uint32_t> jobs;              // served at once; each has a reserved part of the budget
  Rearranger rearranger = Rearranger::automatic;  // for decompositions that leave the choice open
  std::string interface = "lo";  // the network interface, or the address, that TCP listens on
  // How long a process may be silent before it counts as dead.
  std::chrono::milliseconds timeout = std::chrono::seconds(60);
  std::chrono::milliseconds join_timeout = std::chrono::minutes(10);  // for all ranks of a job to connect
  // How long a step may make no progress before it counts as hung.
  std::chrono::milliseconds storage_timeout = std::chrono::minutes(30);
  std::chrono::milliseconds grace = std::chrono::seconds(10);  // for running jobs, after SIGTERM or SIGINT
  std::chrono::milliseconds idle_timeout{};  // without a job, before the server exits; 0 is for ever
  std::optional<bool> encrypt;               // TCP; if not given, the interface decides
  std::filesystem::path root;                // if given, every file must lie within it
  StorageSettings storage;
  std::vector<FileRule> file_rules;  // the first that matches applies
  ReportSettings reports;

  std::uint32_t most_jobs() const { return jobs.value_or(std::clamp<std::uint64_t>(memory >> 20, 32, 256)); }
};

}  // namespace millrace::server
