// In a file that is being written, aggregator 0 hands out the addresses of chunks. Before an aggregator gets
// bytes that another has written, all flush their caches.
#pragma once

#include <span>

#include "server/storage/hdf5/chunks/chunk_tasks.hpp"
#include "server/storage/hdf5/team/first_failure.hpp"

namespace millrace::server::hdf5 {

// Both are collective, and set the location of each task. If any aggregator has met a `failure`, they throw
// it everywhere.

// Compressed chunks get room for their coded bytes, with each aggregator's together. Returns whether any
// aggregator has `more` to come.
bool allocate_chunks(Store& store, ChunkIndex& index, std::span<ChunkTask> tasks, bool more,
                     FirstFailure& failure);

void locate_chunks(Store& store, ChunkIndex& index, std::span<ChunkTask> tasks, FirstFailure& failure);

}  // namespace millrace::server::hdf5
