#include "server/jobs/access_queue.hpp"

#include <algorithm>

#include "proto/base/limits.hpp"

namespace millrace::server {

// The size of a get's type is not known here, so it counts as the widest.
std::uint64_t weight_of(const wire::Access& access) {
  constexpr std::uint64_t overhead = 256;
  std::uint64_t fetched = access.kind() == wire::Access::GET && !access.at_home() ? sizeof(double) : 0;
  for (const std::uint64_t count : access.slab().count()) {
    fetched = std::min(fetched * std::min(count, proto::limits::frame_bytes), proto::limits::frame_bytes);
  }
  return overhead + access.values().size() + fetched;
}

std::vector<wire::Access> AccessQueue::take_group(const proto::Progress& least) {
  std::vector<wire::Access> group;
  std::uint64_t weight = 0;
  while (!waiting_.empty() && waiting_.begin()->first <= least.ready.call) {
    weight += weight_of(waiting_.begin()->second);
    if (!least.frozen && (unanswered_ > 0 || (weight > window_ && !group.empty()))) {
      break;
    }
    group.push_back(std::move(waiting_.extract(waiting_.begin()).mapped()));
  }
  unanswered_ += group.size();
  return group;
}

proto::Position AccessQueue::unhindered(proto::Position ready) const {
  return waiting_.empty() ? ready : std::min(ready, {.call = waiting_.begin()->first, .round = 0});
}

}  // namespace millrace::server
