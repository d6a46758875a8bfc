// Writing values at their addresses. Each aggregator stores its own chunks, while its threads compress the
// next ones.
#pragma once

#include <span>

#include "server/storage/hdf5/chunks/chunk_tasks.hpp"

namespace millrace::server::hdf5 {

// Whether a write's blocks may overlap. Where they do, the later block wins.
enum class Overlaps : std::uint8_t { none, possible };

// Collective. The file is open, and the blocks' variables are extended and can be written by address.
void write_chunks(Netcdf4File& nc_file, ChunkIndex& index, CompressionPool& pool,
                  std::span<const VariableBlock> mine, Overlaps overlaps);

}  // namespace millrace::server::hdf5
