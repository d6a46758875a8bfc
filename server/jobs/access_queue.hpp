// The independent puts and gets of the ranks at and below one aggregator, on their way to the sequencer.
#pragma once

#include <map>
#include <vector>

#include "proto/wire/messages.hpp"

namespace millrace::server {

// The bytes of aggregator 0's memory that an access takes.
std::uint64_t weight_of(const wire::Access& access);

// Accesses go up the tree in groups, each after the previous one has been answered, and the groups of an
// aggregator's children join its own. A group weighs at most the window, unless it is a single access. So
// neither an aggregator's memory nor its messages for one step grow with the number of ranks.
class AccessQueue {
 public:
  explicit AccessQueue(std::uint64_t window) : window_(window) {}

  void push(wire::Access access) {
    const std::uint64_t after = access.after();
    waiting_.emplace(after, std::move(access));
  }
  void note_answer() { unanswered_ -= unanswered_ > 0 ? 1 : 0; }

  // Takes the next group, if one is due. `least` is the progress of the slowest aggregator from here down. An
  // access goes only when all calls before it are ready there, so that no group waits for a later one. Once
  // the job is frozen, the group goes at once and has no size limit.
  std::vector<wire::Access> take_group(const proto::Progress& least);

  // The part of `ready` that follows no access which is still here.
  proto::Position unhindered(proto::Position ready) const;

 private:
  std::uint64_t window_;
  std::multimap<std::uint64_t, wire::Access> waiting_;  // by the number of calls that they follow
  std::uint64_t unanswered_ = 0;
};

}  // namespace millrace::server
