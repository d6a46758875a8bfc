// Which values of a file may still lie in the cache of the node that wrote them.
#pragma once

#include <algorithm>
#include <map>

#include "proto/base/ids.hpp"
#include "proto/model/shares.hpp"

namespace millrace::server {

// Every aggregator holds the same ranges: one for each variable, from its first unflushed element to its
// last. So overlaps() may be true for flushed elements, which costs a flush, but is never false for unflushed
// ones.
class UnflushedValues {
 public:
  void note(proto::VariableId variable, proto::Range elements) {
    proto::Range& hull = hulls_.try_emplace(variable, elements).first->second;
    hull = {.begin = std::min(hull.begin, elements.begin), .end = std::max(hull.end, elements.end)};
  }

  bool overlaps(proto::VariableId variable, proto::Range elements) const {
    const auto hull = hulls_.find(variable);
    return hull != hulls_.end() && hull->second.begin < elements.end && elements.begin < hull->second.end;
  }

  void clear() { hulls_.clear(); }

 private:
  std::map<proto::VariableId, proto::Range> hulls_;
};

}  // namespace millrace::server
