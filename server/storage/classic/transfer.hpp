// Values to and from a classic file, through PnetCDF.
#pragma once

#include <span>

#include "server/storage/classic/dataset.hpp"
#include "server/storage/classic/geometry.hpp"

namespace millrace::server::classic {

enum class Direction : std::uint8_t { read, write };

// For messages: "write variables 'T' to 'Q' of".
std::string action_on(const proto::Schema& schema, Direction direction, proto::VariableId first,
                      proto::VariableId last);

// Not collective. Writes the extent's last element, by which PnetCDF learns that the file has its record.
void count_record(const Dataset& dataset, const proto::Schema& schema, const Extent& extent);

// The other two are collective, and throw the same Error everywhere. This one is for users who ask MPI-IO for
// collective buffering.
void transfer_extents(const Dataset& dataset, const proto::Schema& schema, const Geometry& geometry,
                      Direction direction, std::span<const Extent> mine);

// Only aggregator 0 has values.
void transfer_slab(const Dataset& dataset, const proto::Schema& schema, Direction direction,
                   proto::VariableId variable, const proto::Slab& slab, std::byte* values);

}  // namespace millrace::server::classic
