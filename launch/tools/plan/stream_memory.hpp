// Estimates what a rank holds for its streams.
#pragma once

#include <vector>

#include "proto/streams/stream_definition.hpp"

namespace millrace::launch {

// The most bytes, if each field has `cells` on the rank, in columns of `levels`. A region or a place takes
// less.
std::uint64_t stream_memory(const std::vector<proto::StreamDefinition>& streams, std::uint64_t cells,
                            std::uint64_t levels);

}  // namespace millrace::launch
