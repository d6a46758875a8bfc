// A pool for large buffers. The first use of a page costs many times a copy, so the pool hands out its lowest
// free addresses first.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "proto/base/range.hpp"

namespace millrace::proto {

// An Arena is thread-safe, and must outlive its buffers.
class Arena {
 public:
  enum class Sharing : std::uint8_t { none, by_descriptor };

  // The bytes return to the arena when the last copy of the Buffer is destroyed.
  using Buffer = std::shared_ptr<std::byte>;

  // Pages are taken from the system when they are first used. A shared arena is a memory file without a name,
  // so a killed process leaves nothing behind. The file cannot shrink, so another process can map it safely.
  // If no such file can be made, the arena is private.
  Arena(std::size_t bytes, Sharing sharing);
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  // Returns null if no free range `within` these offsets is long enough.
  Buffer try_allocate(std::size_t bytes, Range within = {.begin = 0, .end = UINT64_MAX});

  // For a private arena whose callers count their own budget. If no free range is long enough, this maps
  // pages outside the arena. While any of those are in use, the arena returns its free pages to the system.
  Buffer allocate(std::size_t bytes);

  // Counts `bytes` of the heap, which `owner` keeps alive, in place of a copy here. Returns the owner to
  // keep. It is null if those bytes and the arena's resident pages would exceed its capacity together.
  std::shared_ptr<const void> try_adopt(std::shared_ptr<const void> owner, std::size_t bytes);

  // Makes the pages at these offsets resident now, if the system can do that without changing their contents.
  void warm(Range bytes);

  // Gives the pages beyond `kept` bytes back to the system, if nothing is allocated. For a private arena.
  void trim(std::size_t kept);

  // The bytes to warm() for a new decomposition: room for 32 fields of doubles, or for 128 small ones.
  static constexpr std::uint64_t bytes_to_warm(std::uint64_t elements) {
    const std::uint64_t field = std::min<std::uint64_t>(elements, UINT32_MAX) * sizeof(double);
    return std::max(32 * field, std::min<std::uint64_t>(128 * field, 4U << 20));
  }

  std::size_t capacity() const { return capacity_; }
  std::size_t used() const { return used_; }
  std::size_t adopted() const { return adopted_; }
  // The most bytes by which allocate() has ever exceeded the capacity.
  std::size_t most_excess() const { return most_excess_; }
  std::size_t resident() const;  // the end of the pages that have been taken

  int descriptor() const { return descriptor_; }  // -1 if private

  // Nothing if the buffer is null, or lies elsewhere.
  std::optional<std::uint64_t> offset_of(const Buffer& buffer) const {
    const auto offset =
        reinterpret_cast<std::uintptr_t>(buffer.get()) - reinterpret_cast<std::uintptr_t>(base_);
    return offset < capacity_ ? std::optional(offset) : std::nullopt;
  }

 private:
  void release(std::size_t offset, std::size_t bytes);
  void return_pages(std::size_t end, std::size_t length);

  std::size_t capacity_;
  int descriptor_ = -1;
  std::byte* base_ = nullptr;
  mutable std::mutex mutex_;
  std::map<std::size_t, std::size_t> free_;  // free ranges, as end -> length; neighbours are merged
  std::atomic<std::size_t> used_ = 0;
  std::size_t used_elsewhere_ = 0;
  std::atomic<std::size_t> adopted_ = 0;
  std::size_t most_adopted_ = 0;  // which the heap may still hold, since it was last trimmed
  std::atomic<std::size_t> most_excess_ = 0;
  std::size_t resident_ = 0;
};

}  // namespace millrace::proto
