// Reading values at their addresses. Each aggregator reads and decompresses its own chunks.
#pragma once

#include <span>

#include "server/storage/hdf5/chunks/chunk_tasks.hpp"

namespace millrace::server::hdf5 {

// Collective. The file is open, and the blocks' variables can be read by address.
void read_chunks(Netcdf4File& nc_file, ChunkIndex& index, CompressionPool& pool,
                 std::span<const VariableBlock> mine);

// Not collective. Reads and decompresses a whole chunk whose location is known. Throws if it is damaged.
void load_chunk(Netcdf4File& nc_file, const ChunkTask& task, ThreadScratch& scratch,
                std::span<std::byte> values);

}  // namespace millrace::server::hdf5
