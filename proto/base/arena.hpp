// A pool for large buffers. Fresh pages cost many times a copy, so it hands out the lowest addresses first.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "proto/base/range.hpp"

namespace millrace::proto {

// Any thread may use it. It outlives its buffers.
class Arena {
 public:
  enum class Sharing : std::uint8_t { none, by_descriptor };

  // Gives its bytes back when the last copy goes.
  using Buffer = std::shared_ptr<std::byte>;

  // Pages are taken from the system when they are first used. Shared ones have no name, so nothing is left
  // behind by a killed process; they cannot shrink, so another process may map them. Where they cannot be
  // had, the arena is private.
  Arena(std::size_t bytes, Sharing sharing);
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  // Null if no free stretch `within` these offsets is that long.
  Buffer try_allocate(std::size_t bytes, Range within = {.begin = 0, .end = UINT64_MAX});

  // For a private arena, and callers that count their own budget. Where no free stretch is long enough, it
  // maps pages elsewhere, and while those are held it gives the pages of its free stretches back to the
  // system.
  Buffer allocate(std::size_t bytes);

  // Takes the pages of these offsets now, where the system can do that without touching their contents.
  void warm(Range bytes);

  // Gives the pages beyond `kept` bytes back to the system, if nothing is allocated. For a private arena.
  void trim(std::size_t kept);

  // What is worth taking when a decomposition is made: room for 32 fields of doubles, or for 128 small ones.
  static constexpr std::uint64_t bytes_to_warm(std::uint64_t elements) {
    const std::uint64_t field = std::min<std::uint64_t>(elements, UINT32_MAX) * sizeof(double);
    return std::max(32 * field, std::min<std::uint64_t>(128 * field, 4U << 20));
  }

  std::size_t capacity() const { return capacity_; }
  std::size_t used() const { return used_; }
  std::size_t most_excess() const {
    return most_excess_;
  }                              // by which allocate() has ever passed the capacity
  std::size_t resident() const;  // the end of the pages that have been taken

  int descriptor() const { return descriptor_; }  // -1 if private
  std::uint64_t offset_of(const Buffer& buffer) const { return buffer.get() - base_; }

 private:
  void release(std::size_t offset, std::size_t bytes);
  void return_pages(std::size_t end, std::size_t length);

  std::size_t capacity_;
  int descriptor_ = -1;
  std::byte* base_ = nullptr;
  mutable std::mutex mutex_;
  std::map<std::size_t, std::size_t> free_;  // end -> length; no two touch
  std::atomic<std::size_t> used_ = 0;
  std::size_t used_elsewhere_ = 0;
  std::atomic<std::size_t> most_excess_ = 0;
  std::size_t resident_ = 0;
};

}  // namespace millrace::proto
