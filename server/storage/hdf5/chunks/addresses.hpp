// In a file that is being written, aggregator 0 gives the others the addresses of their chunks. Before an
// aggregator reads or overwrites bytes that another has written, all flush their caches.
#pragma once

#include <span>

#include "proto/base/first_failure.hpp"
#include "server/storage/hdf5/chunks/chunk_tasks.hpp"

namespace millrace::server::hdf5 {

// Both are collective, and set the location of each task. If any aggregator has met a `failure`, they throw
// it everywhere.

// Each compressed chunk gets room for its compressed bytes, and one aggregator's chunks are placed together.
// Returns whether any aggregator has `more` bundles to come.
bool allocate_chunks(Netcdf4File& nc_file, ChunkIndex& index, std::span<ChunkTask> tasks, bool more,
                     proto::FirstFailure& failure);

void locate_chunks(Netcdf4File& nc_file, ChunkIndex& index, std::span<ChunkTask> tasks,
                   proto::FirstFailure& failure);

}  // namespace millrace::server::hdf5
