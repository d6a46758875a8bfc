// Chooses the shapes of chunks, and says where a chunked variable may be cut between writers.
#pragma once

#include <cstdint>

#include "proto/model/schema.hpp"
#include "server/rearrange/layout.hpp"

namespace millrace::server::hdf5 {

// A chunk starts on a stripe boundary if it is at least threshold() long.
struct Alignment {
  std::uint64_t stripe = 1;

  std::uint64_t threshold() const { return stripe - stripe / 8; }
  std::uint64_t padded(std::uint64_t bytes) const;
};

// The chunks of a variable whose user chose none. They are contiguous in a record, end near the ends of the
// aggregators' shares, and fill their stripes.
proto::Shape default_chunks(const proto::Schema& schema, proto::VariableId variable,
                            std::uint32_t aggregators, Alignment alignment);

// The chunks that the user set, with a length from default_chunks() in place of each 0.
proto::Shape completed_chunks(const proto::Schema& schema, proto::VariableId variable,
                              std::uint32_t aggregators, Alignment alignment);

// A Layout with its record stride, unit and period set, so that a unit is a band of whole chunks.
Layout banded_layout(const proto::Shape& shape, const proto::Shape& chunks, bool has_records,
                     std::uint64_t element_bytes);

std::uint64_t chunk_count(const proto::Shape& shape, const proto::Shape& chunks);

// Whether the elements that are neighbours both in a chunk and in the variable are many, or a whole record.
bool has_long_runs(const proto::Shape& shape, const proto::Shape& chunks, bool has_records,
                   std::uint64_t element_bytes);

}  // namespace millrace::server::hdf5
