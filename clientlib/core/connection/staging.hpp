// A rank's staging buffer, as the model's thread takes room in it.
#pragma once

#include <map>

#include "proto/base/arena.hpp"

namespace millrace::client {

// Room is given back when the last copy of its buffer goes, on any thread. The buffer is divided into a few
// regions. The pieces for one aggregator keep to one of them, so that it touches the same pages again and
// again, and need not map the others.
class Staging {
 public:
  using Buffer = proto::Arena::Buffer;

  Staging(std::size_t bytes, proto::Arena::Sharing sharing) : arena_(bytes, sharing) {}

  // The most elements in one piece, so that any piece fits a quarter of the buffer.
  std::uint64_t piece_elements() const;

  // For a new decomposition, with the elements that a write sends to each aggregator on average. Takes now
  // the pages that writes will need, up to `most_bytes` in a region, because a fresh page costs many times
  // its copy.
  void prepare(const std::map<std::uint32_t, std::uint64_t>& elements_by_owner, std::uint64_t most_bytes);

  // For a piece that passes through. Small ones share a slab of the arena, and so cost no allocation. Null if
  // there is no room.
  Buffer try_room(std::size_t bytes, std::uint32_t owner);

  // For values that stay until the model reads them. They keep out of the last quarter, so that there is
  // room for any piece in the end.
  Buffer try_cache_room(std::size_t bytes, std::uint32_t owner);

  proto::Arena& arena() { return arena_; }
  const proto::Arena& arena() const { return arena_; }

 private:
  struct Region {
    proto::Range bytes;
    std::uint64_t warm = 0;  // from its beginning
    Buffer slab;
    std::size_t slab_used = 0;
  };

  Region& region_of(std::uint32_t owner);
  Buffer allocate(std::size_t bytes, const Region& region, std::uint64_t end);
  Buffer take_own(std::size_t bytes, const Region& region, std::uint64_t end);

  proto::Arena arena_;
  std::map<std::uint32_t, Region> regions_;
};

}  // namespace millrace::client
