#include "server/storage/hdf5/file/compression_pool.hpp"

#include <algorithm>

namespace millrace::server::hdf5 {
namespace {

constexpr std::size_t bundle_bytes_per_thread = 4U << 20;  // a larger bundle would not stay in the cache
constexpr std::size_t least_transfer_bytes = 4096;
constexpr std::size_t most_transfer_bytes = 512U << 10;

}  // namespace

CompressionPool::CompressionPool(const AggregatorGroup& group, std::uint64_t scratch_bytes)
    : scratch_bytes_(scratch_bytes),
      threads_(threads_per_aggregator(group)),
      bundle_bytes_(std::min<std::size_t>(scratch_bytes / 4, threads_.size() * bundle_bytes_per_thread)),
      transfer_bytes_(
          std::clamp<std::size_t>(scratch_bytes / 64 * 8, least_transfer_bytes, most_transfer_bytes)),
      scratch_(threads_.size()) {}

void CompressionPool::start(std::size_t count, std::size_t chunk_bytes, Task task) {
  const std::size_t room = scratch_bytes_ / 8 / std::max<std::size_t>(chunk_bytes, 1);
  threads_.start(count, room, [this, task = std::move(task)](std::size_t index, std::size_t thread) {
    task(index, scratch_[thread]);
  });
}

void CompressionPool::release_excess() {
  for (codec::Buffer& bundle : bundles_) {
    bundle.release_above(bundle_bytes_);
  }
  for (std::size_t thread = 0; thread < scratch_.size(); ++thread) {
    const std::size_t allowed = scratch_bytes_ / 8 / (thread + 1);
    scratch_[thread].values.release_above(allowed);
    scratch_[thread].coded.release_above(allowed);
    scratch_[thread].coder.release_above(allowed);
  }
}

}  // namespace millrace::server::hdf5
