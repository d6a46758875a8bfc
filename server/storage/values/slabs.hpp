// The slabs of independent puts and gets, and their values.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "proto/model/schema.hpp"
#include "server/rearrange/layout.hpp"

namespace millrace::server {

// One slab of a variable, or several that are carried out together. Every aggregator knows the bounds, and
// only aggregator 0 the parts. A backend never gets an empty slab.
struct Slabs {
  struct Part {
    proto::Slab slab;
    std::string_view values;  // of a put
  };

  proto::Slab bounds;
  std::vector<Part> parts;    // in the order in which they take effect
  bool merged = false;        // otherwise the one part is the bounds
  bool among_stored = false;  // for a put: every element in Sieve::reach() holds a value or fill
};

// Visits the slab as runs, at most 65,536 at a time. `values` are its elements in order.
void for_each_value_runs(const proto::Schema& schema, proto::VariableId variable, const proto::Slab& slab,
                         std::byte* values, const std::function<void(std::span<const ValueRun>)>& visit);

}  // namespace millrace::server
