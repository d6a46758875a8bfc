// The threads and buffers with which one aggregator compresses, decompresses and copies the chunks of all
// files.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "server/codec/chunk_codec.hpp"
#include "server/system/aggregator_group.hpp"
#include "server/system/thread_pool.hpp"

namespace millrace::server::hdf5 {

// One thread's codec and buffers. Each buffer holds one chunk.
struct ThreadScratch {
  codec::ChunkCodec coder;
  codec::Buffer values;
  codec::Buffer coded;
};

// Half of the scratch bytes hold two bundles of compressed chunks: one is being stored while the other is
// being compressed. Most of the rest is for the threads. A chunk that is too large for its part of the
// scratch bytes still gets memory, but only one such chunk at a time, and only while it is needed.
class CompressionPool {
 public:
  using Task = std::function<void(std::size_t index, ThreadScratch&)>;

  // Collective: the aggregators of a node divide its cores.
  CompressionPool(const AggregatorGroup& group, std::uint64_t scratch_bytes);

  std::size_t bundle_bytes() const { return bundle_bytes_; }
  codec::Buffer& bundle(std::size_t number) { return bundles_.at(number % 2); }

  // Uncompressed values pass through this, a part at a time. It is small enough to stay in the L2 cache.
  std::span<std::byte> transfer_buffer() { return transfer_.take(transfer_bytes_); }

  // The calling thread's scratch. The pool itself uses it only within finish().
  ThreadScratch& own_scratch() { return scratch_.front(); }

  // The other threads begin at once. finish() helps them, waits for them, and throws the first exception of
  // any task. `chunk_bytes` is the size of the tasks' largest chunk, and decides how many threads there is
  // memory for.
  void start(std::size_t count, std::size_t chunk_bytes, Task task);
  void finish() { threads_.finish(); }

  void release_excess();

 private:
  std::uint64_t scratch_bytes_;
  ThreadPool threads_;
  std::size_t bundle_bytes_;
  std::size_t transfer_bytes_;
  std::vector<ThreadScratch> scratch_;
  std::array<codec::Buffer, 2> bundles_;
  codec::Buffer transfer_;
};

}  // namespace millrace::server::hdf5
