// Which syncs of a step can leave their flush to a later sync or close of the same file.
#pragma once

#include <set>

#include "server/steps/step_input.hpp"

namespace millrace::server {

// Returns the numbers of those calls. Nothing between such a sync and the later call could tell the
// difference, and no background sync changes its order with the sync or close of another file.
std::set<std::uint64_t> syncs_with_later_flush(const StepInput& step);

}  // namespace millrace::server
