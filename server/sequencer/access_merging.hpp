// Merges the accesses of many ranks to one variable, because every aggregator takes part in each access.
#pragma once

#include <vector>

#include "proto/wire/messages.hpp"

namespace millrace::server {

constexpr std::size_t most_unmerged_ranks = 8;

// The argument and the result are in the order of the calls that the accesses follow. The accesses of one
// rank to one variable keep their order.
std::vector<wire::Access> merge_accesses(std::vector<wire::Access> accesses);

// What the aggregators other than 0 need of a step: no values, and no parts.
wire::Step without_values(const wire::Step& step);

}  // namespace millrace::server
