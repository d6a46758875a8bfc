// One rank of a benchmark.
#pragma once

#include <chrono>
#include <cstdint>

#include "launch/tools/bench/span.hpp"
#include "launch/tools/bench/workload.hpp"
#include "launch/tools/ranks/partial_file_remover.hpp"
#include "launch/tools/ranks/threaded_ranks.hpp"

namespace millrace::launch {

struct RankResult {
  Span setup;    // connecting, and registering decompositions
  Span writing;  // from create to close
  Span reading;  // from open to close
  std::chrono::duration<double> blocked{};
  std::optional<FileIdentity> written;  // on rank 0
  std::uint64_t value_bytes = 0;
  std::uint64_t peak_rss_bytes = 0;  // of the whole process
};

// Adds the bytes of each pass over the file to `threaded_ranks.progress()`.
RankResult run_bench_rank(const Workload& workload, const Service& service, const ConnectOptions& options,
                          const ThreadedRanks& threaded_ranks, const PartialFileRemover& remover);

// One pass writes. With --read, a second reads and is timed, and a third reads and checks the values.
constexpr std::uint64_t passes(const BenchRequest& request) {
  return request.read ? 3 : 1;
}

}  // namespace millrace::launch
