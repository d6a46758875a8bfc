// Converts values to and from the byte order of classic files.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "proto/base/streaming.hpp"

namespace millrace::proto {

// Copies `count` elements of `width` bytes between this machine's byte order and the big-endian order of a
// classic file. `from` and `to` are equal or do not overlap, and need not be aligned.
void swap_bytes(const std::byte* from, std::byte* to, std::size_t count, std::size_t width);

// The same for one element, in buffers that do not overlap.
template <std::size_t Width>
void swap_element(const std::byte* from, std::byte* to) {
  std::uint64_t word = 0;
  std::memcpy(&word, from, Width);
  if constexpr (std::endian::native == std::endian::little) {
    word = __builtin_bswap64(word) >> (64 - 8 * Width);
  }
  std::memcpy(to, &word, Width);
}

// As swap_bytes(), with the stores of copy_streaming(), for buffers that do not overlap.
void swap_bytes_streaming(const std::byte* from, std::byte* to, std::size_t count, std::size_t width);

}  // namespace millrace::proto
