// The independent puts and gets of one aggregator's own ranks, on their way to aggregator 0.
#pragma once

#include <map>
#include <vector>

#include "proto/wire/messages.hpp"

namespace millrace::server {

// What an access takes of aggregator 0's memory, in bytes.
std::uint64_t weight_of(const proto::Access& access);

// They go in batches, each when the last has been answered. A batch weighs at most the window, unless it is a
// single access. So aggregator 0 holds no more for many ranks than for few.
class AccessQueue {
 public:
  explicit AccessQueue(std::uint64_t window) : window_(window) {}

  void push(proto::Access access) { waiting_.emplace(access.after, std::move(access)); }
  void note_answer() { unanswered_ -= unanswered_ > 0 ? 1 : 0; }

  // Opens a batch, if the last has been answered. The `last` batch of a job that has failed has no bound.
  void begin_batch(bool last);

  // Adds to the batch those that precede this call, as far as there is room.
  std::vector<proto::Access> take_before(std::uint64_t call);

  // Whether the call has to wait for an access that is still here.
  bool holds_back(std::uint64_t call) const { return !waiting_.empty() && waiting_.begin()->first <= call; }

 private:
  std::uint64_t window_;
  std::multimap<std::uint64_t, proto::Access> waiting_;  // by the number of calls that they follow
  std::uint64_t room_ = 0;                               // in the open batch
  std::uint64_t unanswered_ = 0;
};

}  // namespace millrace::server
