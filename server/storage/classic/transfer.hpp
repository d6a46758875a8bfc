// Values to and from a classic file. Both calls are collective, and throw the same Error everywhere.
#pragma once

#include <span>

#include "server/storage/classic/dataset.hpp"
#include "server/storage/classic/geometry.hpp"

namespace millrace::server::classic {

enum class Direction : std::uint8_t { read, write };

// PnetCDF swaps bytes in the caller's buffers, and back again.
void transfer_extents(const Dataset& dataset, const proto::Schema& schema, const Geometry& geometry,
                      Direction direction, std::span<const Extent> mine);

// Only aggregator 0 has values.
void transfer_slab(const Dataset& dataset, const proto::Schema& schema, Direction direction,
                   proto::VariableId variable, const proto::Slab& slab, std::byte* values);

}  // namespace millrace::server::classic
