// The values that one rank writes, all made before the clock starts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "launch/tools/bench/workload.hpp"

namespace millrace::launch {

// Throws if the values of all ranks together cannot fit in this machine's memory.
void check_values_fit(const Workload& workload);

class RankValues {
 public:
  // `parts` has one element for each of the workload's distributions.
  RankValues(const Workload& workload, const std::vector<RankPart>& parts);

  Input of(std::size_t variable, std::uint64_t record) const;
  std::uint64_t bytes() const;

 private:
  struct Records {
    Type type;
    std::size_t count;
    std::vector<const std::byte*> first;  // for each record
  };

  void make_overlapping(const Workload& workload, const std::vector<std::size_t>& variables,
                        const RankPart& part);
  void make_separate(const Workload& workload, std::size_t variable, const RankPart& part);

  std::vector<std::vector<std::byte>> buffers_;
  std::vector<Records> variables_;
};

}  // namespace millrace::launch
