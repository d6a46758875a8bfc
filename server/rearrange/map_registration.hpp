// Registering a decomposition: its segments go to their owners, which check them and choose the rearranger.
#pragma once

#include "server/rearrange/route.hpp"
#include "server/system/aggregator_group.hpp"

namespace millrace::server {

// The figures from which the automatic choice between box and subset is made.
struct Traffic {
  std::uint64_t most_senders = 0;    // ranks that hold a part of any one aggregator's share
  std::uint64_t most_own_ranks = 0;  // ranks with data at any one home
  std::uint64_t elements = 0;
  std::uint64_t elements_away = 0;  // whose owner is not their rank's home
  bool homes_are_near = false;  // every rank has its home on its own machine, and there are several machines
};

bool prefers_subset(const Traffic& traffic);

struct RegisteredRoute {
  std::shared_ptr<const Route> route;
  std::uint64_t most_rank_elements = 0;  // the most elements that one rank holds
  std::uint64_t most_span_cost = 0;
};

// Collective; throws the same Error everywhere if a segment lies outside its block.
RegisteredRoute register_map(const AggregatorGroup& group, const wire::Decompose& call,
                             const wire::JobLimits& job_limits, std::vector<proto::Segment> segments,
                             bool home_is_near);

}  // namespace millrace::server
