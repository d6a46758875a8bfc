// HDF5's shuffle filter: the first bytes of all elements, then the second bytes, and so on.
#pragma once

#include <cstddef>
#include <span>

namespace millrace::server::codec {

// Elements are 2, 4 or 8 bytes, and `from` is a whole number of them. The two do not overlap.
void shuffle(std::span<const std::byte> from, std::byte* to, std::size_t element_bytes);
void unshuffle(std::span<const std::byte> from, std::byte* to, std::size_t element_bytes);

}  // namespace millrace::server::codec
