// Allocates room in a process's staging buffer, for the model's threads.
#pragma once

#include <map>

#include "proto/base/arena.hpp"

namespace millrace::client {

// Room is freed when the last copy of its Buffer is destroyed, on any thread. The staging is divided into a
// few regions. The pieces for one aggregator stay in one region, so that the aggregator reuses the same pages
// and need not map the others.
class Staging {
 public:
  using Buffer = proto::Arena::Buffer;

  Staging(std::size_t bytes, proto::Arena::Sharing sharing) : arena_(bytes, sharing) {}

  // The most elements in one piece, so that any piece fits a quarter of the buffer.
  std::uint64_t piece_elements() const;

  // Makes the pages resident that a new decomposition's writes will need, up to `most_bytes` in a region,
  // because the first use of a page costs many times its copy. `elements_by_owner` is what one write sends to
  // each aggregator on average.
  void prepare(const std::map<std::uint32_t, std::uint64_t>& elements_by_owner, std::uint64_t most_bytes);

  // Room for a piece of a write or a read, or null if there is none. Small pieces are cut from the region's
  // pool, and so cost no allocation.
  Buffer try_room(std::size_t bytes, std::uint32_t owner);

  // Room for values that are read ahead, which stay until the model reads them. It is never in the last
  // quarter of the buffer, so that every piece finds room eventually.
  Buffer try_cache_room(std::size_t bytes, std::uint32_t owner);

  proto::Arena& arena() { return arena_; }
  const proto::Arena& arena() const { return arena_; }

 private:
  struct Region {
    proto::Range bytes;
    std::uint64_t warm = 0;  // bytes at its beginning that have been made resident
    Buffer pool;             // one allocation, from which small pieces are cut
    std::size_t pool_used = 0;
  };

  Region& region_of(std::uint32_t owner);
  void warm(Region& region, std::uint64_t bytes);
  Buffer allocate(std::size_t bytes, Region& region, std::uint64_t end);
  Buffer allocate_unpooled(std::size_t bytes, Region& region, std::uint64_t end);

  proto::Arena arena_;
  std::mutex mutex_;  // for the regions
  std::map<std::uint32_t, Region> regions_;
};

inline Staging::Buffer room_outside_staging(std::size_t bytes) {
  const std::shared_ptr<std::byte[]> room(new std::byte[bytes]);
  return {room, room.get()};
}

}  // namespace millrace::client
