// Estimates how long a job's output takes, and recommends the server's settings for it.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

#include "launch/tools/bench/workload.hpp"
#include "launch/tools/ranks/regridded_schema.hpp"
#include "server/forecast/forecast.hpp"

namespace millrace::launch {

// Bandwidths are in bytes a second.
struct Site {
  std::chrono::duration<double> interval = std::chrono::minutes(1);  // of computing between two outputs
  double copy = 4e9;                                                 // one rank, into its staging buffer
  double network = 5e9;                                              // into one aggregator
  double aggregator = 1e9;                                           // from one aggregator to storage
  double target = 5e8;                                               // into one storage target
  std::optional<double> storage;                                     // into the whole file system
};

// Settings that the user gave are kept, and the others are recommendations.
struct Sizing {
  std::uint32_t aggregators = 1;
  server::Settings settings;
  std::uint64_t staging = 0;

  server::IncomingLoad inflow;
  std::vector<std::uint64_t> written;
  std::uint64_t weights = 0;   // bytes of each aggregator's budget
  double store_seconds = 0;    // from the first byte of one output to its last, at the server
  double blocked_seconds = 0;  // of the slowest rank, in each output of a long run
  double copy_seconds = 0;     // of that rank, into its staging buffer: the least that it can be blocked
  std::string_view limit;      // the flag whose value sets `store_seconds`
};

Sizing size_run(const Workload& workload, const std::optional<RegriddedSchema>& regridded,
                const Configuration& configuration, const Site& site);

// The greatest distance from the mean, as a fraction of it.
double imbalance(const std::vector<std::uint64_t>& loads);

}  // namespace millrace::launch
