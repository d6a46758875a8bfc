// Writes compressed chunks that a write covers only in part. Several aggregators may have parts of one chunk,
// so all parts go to aggregator 0, which merges them with what the chunk holds.
#pragma once

#include <span>

#include "server/storage/hdf5/chunks/chunk_tasks.hpp"

namespace millrace::server::hdf5 {

// Collective.
void merge_partial_chunks(Netcdf4File& nc_file, ChunkIndex& index, CompressionPool& pool,
                          std::span<const ChunkTask> mine);

}  // namespace millrace::server::hdf5
