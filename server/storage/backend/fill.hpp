// Writes fill values into the parts of a file that hold no values.
#pragma once

#include <cstdint>
#include <span>

#include "server/storage/backend/backend.hpp"
#include "server/storage/values/written_ranges.hpp"

namespace millrace::server {

// Collective. Fills the gaps, which do not overlap. Stripes and bands are dealt to the aggregators in turn,
// and each holds at most `scratch_bytes` of fill values at a time.
void write_fill(const AggregatorGroup& group, FormatBackend& backend, const proto::Schema& schema,
                std::span<const Gap> gaps, std::uint64_t scratch_bytes);

}  // namespace millrace::server
