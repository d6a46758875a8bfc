// In a file that is being written, aggregator 0 hands out the addresses of chunks. Before an aggregator gets
// bytes that another has written, all flush their caches.
#pragma once

#include <span>

#include "proto/base/first_failure.hpp"
#include "server/storage/hdf5/chunks/chunk_tasks.hpp"

namespace millrace::server::hdf5 {

// Both are collective, and set the location of each task. If any aggregator has met a `failure`, they throw
// it everywhere.

// Compressed chunks get room for their coded bytes, with each aggregator's together. Returns whether any
// aggregator has `more` to come.
bool allocate_chunks(Netcdf4File& store, ChunkIndex& index, std::span<ChunkTask> tasks, bool more,
                     proto::FirstFailure& failure);

void locate_chunks(Netcdf4File& store, ChunkIndex& index, std::span<ChunkTask> tasks,
                   proto::FirstFailure& failure);

}  // namespace millrace::server::hdf5
