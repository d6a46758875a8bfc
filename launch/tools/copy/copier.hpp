// One rank's part of `millrace copy`.
#pragma once

#include <atomic>

#include "launch/tools/copy/copy_plan.hpp"
#include "launch/tools/ranks/partial_file_remover.hpp"

namespace millrace::launch {

// Collective, and finishes the connection. Rank 0 adds the bytes that have been copied to `progress`.
void copy_on_rank(const CopyPlan& plan, Connection& io, const PartialFileRemover& remover,
                  std::atomic<std::uint64_t>& progress);

}  // namespace millrace::launch
