// Prints a benchmark's results.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "launch/tools/bench/client.hpp"

namespace millrace::launch {

struct Measurements {
  std::vector<RankResult> ranks;
  std::vector<std::string> aggregators;  // each one's status, as JSON
  std::uint32_t processes = 0;
  std::uint64_t file_bytes = 0;
  double raw_seconds = 0;
};

// On standard output, as one JSON object or as a table.
void report(const Workload& workload, const Configuration& configuration, const Measurements& measurements);

}  // namespace millrace::launch
