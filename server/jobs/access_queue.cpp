#include "server/jobs/access_queue.hpp"

#include <algorithm>

#include "proto/base/limits.hpp"

namespace millrace::server {

// The size of a get's type is not known here, so it counts as the widest.
std::uint64_t weight_of(const proto::Access& access) {
  constexpr std::uint64_t overhead = 256;
  std::uint64_t fetched = access.kind == proto::Access::Kind::get ? sizeof(double) : 0;
  for (const std::uint64_t count : access.slab.count) {
    fetched = std::min(fetched * std::min(count, proto::limits::frame_bytes), proto::limits::frame_bytes);
  }
  return overhead + access.values.size() + fetched;
}

void AccessQueue::begin_group(bool last) {
  room_ = last ? UINT64_MAX : unanswered_ == 0 ? window_ : 0;
}

std::vector<proto::Access> AccessQueue::take_before(std::uint64_t call) {
  std::vector<proto::Access> taken;
  while (holds_back(call)) {
    const std::uint64_t weight = weight_of(waiting_.begin()->second);
    if (weight > room_ && unanswered_ > 0) {
      break;
    }
    room_ -= std::min(room_, weight);
    ++unanswered_;
    taken.push_back(std::move(waiting_.extract(waiting_.begin()).mapped()));
  }
  return taken;
}

}  // namespace millrace::server
