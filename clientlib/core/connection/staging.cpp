#include "clientlib/core/connection/staging.hpp"

#include <algorithm>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"

namespace millrace::client {

std::uint64_t Staging::piece_elements() const {
  return std::min<std::uint64_t>(proto::limits::piece_elements, arena_.capacity() / 4 / sizeof(double));
}

Staging::Region& Staging::region_of(std::uint32_t owner) {
  constexpr std::uint32_t most_regions = 4;
  const auto [found, added] = regions_.try_emplace(owner % most_regions);
  if (added) {
    const std::uint64_t size = arena_.capacity() / regions_.size();
    std::uint64_t begin = 0;
    for (auto& [key, region] : regions_) {
      region.bytes = {.begin = begin, .end = begin + size};
      region.warm = 0;
      begin += size;
    }
  }
  return found->second;
}

// Makes the region's first `bytes` resident. One system call for many pages costs much less than their
// faults.
void Staging::warm(Region& region, std::uint64_t bytes) {
  constexpr std::uint64_t unit = 64U << 10;
  bytes = std::min(proto::divide_up(bytes, unit) * unit, region.bytes.size());
  if (bytes > region.warm) {
    arena_.warm({.begin = region.bytes.begin + region.warm, .end = region.bytes.begin + bytes});
    region.warm = bytes;
  }
}

void Staging::prepare(const std::map<std::uint32_t, std::uint64_t>& elements_by_owner,
                      std::uint64_t most_bytes) {
  const std::lock_guard lock(mutex_);
  std::map<Region*, std::uint64_t> by_region;
  for (const auto& [owner, elements] : elements_by_owner) {
    by_region[&region_of(owner)] += elements;
  }
  for (const auto& [region, elements] : by_region) {
    warm(*region, std::min(proto::Arena::bytes_to_warm(elements), most_bytes));
  }
}

// Allocates below the offset `end`, in `region` if possible. Other regions are used only while the buffer has
// room to spare. When it is nearly full, all aggregators release room after the same step, and taking the
// first free room would mix the regions.
Staging::Buffer Staging::allocate(std::size_t bytes, Region& region, std::uint64_t end) {
  Buffer room =
      arena_.try_allocate(bytes, {.begin = region.bytes.begin, .end = std::min(region.bytes.end, end)});
  if (const std::optional<std::uint64_t> offset = arena_.offset_of(room)) {
    warm(region, *offset + bytes - region.bytes.begin);
  }
  if (room || arena_.used() > arena_.capacity() / 8 * 7) {
    return room;
  }
  return arena_.try_allocate(bytes, {.begin = 0, .end = end});
}

// If there is no room, drops the partly used pools, which may be all that holds it, and tries again.
Staging::Buffer Staging::allocate_unpooled(std::size_t bytes, Region& region, std::uint64_t end) {
  Buffer room = allocate(bytes, region, end);
  if (room) {
    return room;
  }
  for (auto& [key, each] : regions_) {
    each.pool.reset();
  }
  return allocate(bytes, region, end);
}

Staging::Buffer Staging::try_room(std::size_t bytes, std::uint32_t owner) {
  const std::lock_guard lock(mutex_);
  Region& region = region_of(owner);
  const std::size_t pool_bytes = std::min<std::size_t>(256U << 10, arena_.capacity() / 16);
  const std::size_t aligned = proto::divide_up(bytes, sizeof(double)) * sizeof(double);
  if (aligned <= pool_bytes / 4) {
    if (!region.pool || region.pool_used + aligned > pool_bytes) {
      region.pool.reset();
      region.pool = allocate(pool_bytes, region, UINT64_MAX);
      region.pool_used = 0;
    }
    if (region.pool) {
      std::byte* const first = region.pool.get() + region.pool_used;
      region.pool_used += aligned;
      return {region.pool, first};
    }
  }
  return allocate_unpooled(bytes, region, UINT64_MAX);
}

Staging::Buffer Staging::try_cache_room(std::size_t bytes, std::uint32_t owner) {
  const std::lock_guard lock(mutex_);
  return allocate_unpooled(bytes, region_of(owner), arena_.capacity() / 4 * 3);
}

}  // namespace millrace::client
