// Converts values to and from the byte order of classic files.
#pragma once

#include <cstddef>

namespace millrace::server::classic {

// Copies `count` elements of `width` bytes between this machine's byte order and the big-endian order of a
// classic file. `from` and `to` are equal or do not overlap, and need not be aligned.
void swap_bytes(const std::byte* from, std::byte* to, std::size_t count, std::size_t width);

}  // namespace millrace::server::classic
