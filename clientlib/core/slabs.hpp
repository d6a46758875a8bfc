// What undecomposed puts and gets have in common. Large ones travel in parts that fit the job's windows.
#pragma once

#include <algorithm>

#include "clientlib/core/states.hpp"

namespace millrace::detail {

// Fills in the start, count and stride that the caller left out. `supplied` is the number of values, if this
// is a put.
proto::Slab resolve(const proto::Schema& schema, proto::VariableId id, const Slab& given,
                    std::optional<std::uint64_t> supplied);

void check_count(const proto::Variable& variable, const proto::Slab& slab, std::uint64_t count,
                 bool may_be_short);

// The most elements in one part of a put or get that goes through staging and the rank's home, or 0 if this
// one does not. Without shared staging, a part must also fit `socket_bytes`.
std::uint64_t elements_at_home(const FileState& file, proto::VariableId id, const proto::Slab& slab,
                               std::uint64_t socket_bytes);

// Calls `visit(part, first, count)` for slabs of at most `most` elements that together are `slab`.
template <class Visit>
void for_each_part(const proto::Slab& slab, std::uint64_t most, Visit visit) {
  const std::uint64_t total = proto::element_count(slab.count);
  for (std::uint64_t first = 0; first < total;) {
    const proto::Slab part = proto::part_of_slab(slab, first, std::min(most, total - first)).front();
    const std::uint64_t count = proto::element_count(part.count);
    visit(part, first, count);
    first += count;
  }
}

}  // namespace millrace::detail
