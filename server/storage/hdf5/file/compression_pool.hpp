// The threads and the memory with which one aggregator moves chunks, for all files.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "server/codec/chunk_codec.hpp"
#include "server/system/aggregator_group.hpp"
#include "server/system/thread_pool.hpp"

namespace millrace::server::hdf5 {

// What one thread works with. Each buffer holds one chunk.
struct ThreadScratch {
  codec::ChunkCodec coder;
  codec::Buffer values;
  codec::Buffer coded;
};

// Half of the scratch bytes hold two batches of compressed chunks, one being stored and one being made. Most
// of the rest is the threads'. A chunk that is larger than its part is still held, alone and only while it is
// needed.
class CompressionPool {
 public:
  using StepCall = std::function<void(std::size_t index, ThreadScratch&)>;

  // Collective: the aggregators of a node divide its cores.
  CompressionPool(const AggregatorGroup& group, std::uint64_t scratch_bytes);

  std::size_t batch_bytes() const { return batch_bytes_; }
  codec::Buffer& batch(std::size_t number) { return batches_.at(number % 2); }

  // Uncompressed values pass through this, a part at a time. It is small enough to stay in the L2 cache.
  std::span<std::byte> transfer_buffer() { return transfer_.take(transfer_bytes_); }

  // The calling thread's, which is free except within finish().
  ThreadScratch& own_scratch() { return scratch_.front(); }

  // The other threads begin at once, and finish() joins them. It throws the first exception of any task.
  // `chunk_bytes` is the largest chunk among the tasks, and decides how many threads there is room for.
  void start(std::size_t count, std::size_t chunk_bytes, StepCall task);
  void finish() { threads_.finish(); }

  void release_excess();

 private:
  std::uint64_t scratch_bytes_;
  codec::ThreadPool threads_;
  std::size_t batch_bytes_;
  std::size_t transfer_bytes_;
  std::vector<ThreadScratch> scratch_;
  std::array<codec::Buffer, 2> batches_;
  codec::Buffer transfer_;
};

}  // namespace millrace::server::hdf5
