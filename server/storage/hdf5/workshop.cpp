#include "server/storage/hdf5/workshop.hpp"

#include <algorithm>

namespace millrace::server::hdf5 {
namespace {

constexpr std::size_t most_threads = 16;
constexpr std::size_t wave_bytes_per_thread = 8U << 20;  // a longer wave only falls out of the cache

// Twice the aggregator's part of the node's cores: a file's owner compresses after it has stored a wave, when
// its neighbours are waiting for it.
std::size_t thread_count(const Team& team) {
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(team.comm(), MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  const std::size_t neighbours = Team(node).size();
  MPI_Comm_free(&node);
  const std::size_t part = std::size_t{2} * std::thread::hardware_concurrency() / neighbours;
  return std::clamp<std::size_t>(std::min(part, codec::usable_cores()), 1, most_threads);
}

}  // namespace

Workshop::Workshop(const Team& team, std::uint64_t scratch_bytes)
    : scratch_bytes_(scratch_bytes),
      threads_(thread_count(team)),
      wave_bytes_(std::min<std::size_t>(scratch_bytes / 2, threads_.size() * wave_bytes_per_thread)),
      benches_(threads_.size()) {}

void Workshop::for_each(std::size_t count, std::size_t chunk_bytes,
                        const std::function<void(std::size_t, Bench&)>& task) {
  const std::size_t room = scratch_bytes_ / 4 / (2 * std::max<std::size_t>(chunk_bytes, 1));
  threads_.for_each(count, room,
                    [&](std::size_t index, std::size_t thread) { task(index, benches_[thread]); });
}

void Workshop::release_excess() {
  wave_.release_above(wave_bytes_);
  in_transit_.release_above(scratch_bytes_ / 8);
  for (std::size_t thread = 0; thread < benches_.size(); ++thread) {
    const std::size_t allowed = scratch_bytes_ / 8 / (thread + 1);
    benches_[thread].values.release_above(allowed);
    benches_[thread].coder.release_above(allowed);
  }
}

}  // namespace millrace::server::hdf5
