// The independent puts and gets of one aggregator's own ranks, on their way to aggregator 0.
#pragma once

#include <map>
#include <vector>

#include "proto/wire/messages.hpp"

namespace millrace::server {

// The bytes of aggregator 0's memory that an access takes.
std::uint64_t weight_of(const proto::Access& access);

// Accesses go to aggregator 0 in groups, each after the previous one has been answered. A group weighs at
// most the window, unless it is a single access. So aggregator 0's memory does not grow with the number of
// ranks.
class AccessQueue {
 public:
  explicit AccessQueue(std::uint64_t window) : window_(window) {}

  void push(proto::Access access) { waiting_.emplace(access.after, std::move(access)); }
  void note_answer() { unanswered_ -= unanswered_ > 0 ? 1 : 0; }

  // Opens a group if the previous one has been answered. With `last`, for a job that has failed, the group
  // opens at once and has no size limit.
  void begin_group(bool last);

  // Moves the accesses that precede `call` into the open group, as far as it has room, and returns them.
  std::vector<proto::Access> take_before(std::uint64_t call);

  // Whether the call has to wait for an access that is still here.
  bool holds_back(std::uint64_t call) const { return !waiting_.empty() && waiting_.begin()->first <= call; }

 private:
  std::uint64_t window_;
  std::multimap<std::uint64_t, proto::Access> waiting_;  // by the number of calls that they follow
  std::uint64_t room_ = 0;                               // bytes left in the open group
  std::uint64_t unanswered_ = 0;
};

}  // namespace millrace::server
