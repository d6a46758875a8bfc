// Which values of a file may still lie in the cache of the node that wrote them.
#pragma once

#include <algorithm>
#include <map>

#include "proto/base/ids.hpp"
#include "proto/model/shares.hpp"

namespace millrace::server {

// The same on every aggregator. For each variable it keeps one range, from the first such element to the
// last. So an answer may be true without need, which costs a flush, and is never false wrongly.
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
