// The threads and the memory with which one aggregator compresses, for all files.
#pragma once

#include <functional>
#include <vector>

#include "server/codec/coder.hpp"
#include "server/codec/thread_pool.hpp"
#include "server/team.hpp"

namespace millrace::server::hdf5 {

// What one thread works with.
struct Bench {
  codec::Coder coder;
  codec::Buffer values;  // one chunk
};

// Half of the scratch bytes hold a wave of compressed chunks, a quarter the threads' benches, and the rest
// the owner's two chunks. A chunk that is larger than its part is still held, alone and only while it is
// needed.
class Workshop {
 public:
  // Collective: the aggregators of a node divide its cores.
  Workshop(const Team& team, std::uint64_t scratch_bytes);

  std::size_t wave_bytes() const { return wave_bytes_; }
  std::span<std::byte> wave(std::size_t bytes) { return wave_.take(bytes); }
  std::span<std::byte> in_transit(std::size_t bytes) { return in_transit_.take(bytes); }
  Bench& own_bench() { return benches_.front(); }

  // `chunk_bytes` is the largest chunk among the tasks, and decides how many threads there is room for.
  void for_each(std::size_t count, std::size_t chunk_bytes,
                const std::function<void(std::size_t index, Bench&)>& task);

  void release_excess();

 private:
  std::uint64_t scratch_bytes_;
  codec::ThreadPool threads_;
  std::size_t wave_bytes_;
  std::vector<Bench> benches_;
  codec::Buffer wave_;
  codec::Buffer in_transit_;
};

}  // namespace millrace::server::hdf5
