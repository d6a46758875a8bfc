// A rank's staging buffer, as the model's thread takes room in it.
#pragma once

#include "proto/arena.hpp"

namespace millrace::client {

// Room is given back when the last copy of its buffer goes, on any thread.
class Staging {
 public:
  using Buffer = proto::Arena::Buffer;

  Staging(std::size_t bytes, proto::Arena::Sharing sharing) : arena_(bytes, sharing) {}

  // The most elements in one piece, so that any piece fits a quarter of the buffer.
  std::uint64_t piece_elements() const;

  // For a piece that passes through. Small ones share a page of the arena, and so cost no allocation. Null if
  // there is no room.
  Buffer try_room(std::size_t bytes);

  // For values that stay until the model reads them. They keep out of the last quarter, so that there is
  // room for any piece in the end.
  Buffer try_lasting_room(std::size_t bytes);

  proto::Arena& arena() { return arena_; }
  const proto::Arena& arena() const { return arena_; }

 private:
  proto::Arena arena_;
  Buffer page_;
  std::size_t page_used_ = 0;
};

}  // namespace millrace::client
