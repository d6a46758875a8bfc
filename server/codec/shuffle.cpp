#include "server/codec/shuffle.hpp"

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

namespace millrace::server::codec {
namespace {

// The compiler's portable vectors: interleaving two is one instruction on x86 and on Arm.
using Vector = std::uint8_t __attribute__((vector_size(16)));
constexpr std::size_t lanes = sizeof(Vector);

// With the rows seen as one array, each pass rotates the bits of every byte's index left by one. The right
// number of passes transposes the array.
template <std::size_t width>
[[gnu::always_inline]] inline void interleave(std::array<Vector, width>& rows, int times) {
#pragma GCC unroll 4
  for (int time = 0; time < times; ++time) {
    const std::array<Vector, width> old = rows;
#pragma GCC unroll 4
    for (std::size_t i = 0; i < width / 2; ++i) {
      const Vector a = old[i];
      const Vector b = old[i + width / 2];
      rows[2 * i] = __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      rows[2 * i + 1] =
          __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    }
  }
}

template <std::size_t width>
void split(const std::byte* from, std::byte* to, std::size_t count) {
  std::size_t i = 0;
  for (std::array<Vector, width> rows{}; i + lanes <= count; i += lanes) {
    for (std::size_t row = 0; row < width; ++row) {
      std::memcpy(&rows[row], from + i * width + row * lanes, lanes);
    }
    interleave(rows, std::countr_zero(lanes));
    for (std::size_t row = 0; row < width; ++row) {
      std::memcpy(to + row * count + i, &rows[row], lanes);
    }
  }
  for (std::size_t at = i * width; at < count * width; ++at) {
    to[at % width * count + at / width] = from[at];
  }
}

template <std::size_t width>
void join(const std::byte* from, std::byte* to, std::size_t count) {
  std::size_t i = 0;
  for (std::array<Vector, width> rows{}; i + lanes <= count; i += lanes) {
    for (std::size_t row = 0; row < width; ++row) {
      std::memcpy(&rows[row], from + row * count + i, lanes);
    }
    interleave(rows, std::countr_zero(width));
    for (std::size_t row = 0; row < width; ++row) {
      std::memcpy(to + i * width + row * lanes, &rows[row], lanes);
    }
  }
  for (std::size_t at = i * width; at < count * width; ++at) {
    to[at] = from[at % width * count + at / width];
  }
}

}  // namespace

void shuffle(std::span<const std::byte> from, std::byte* to, std::size_t element_bytes) {
  const auto kernel = element_bytes == 2 ? split<2> : element_bytes == 4 ? split<4> : split<8>;
  kernel(from.data(), to, from.size() / element_bytes);
}

void unshuffle(std::span<const std::byte> from, std::byte* to, std::size_t element_bytes) {
  const auto kernel = element_bytes == 2 ? join<2> : element_bytes == 4 ? join<4> : join<8>;
  kernel(from.data(), to, from.size() / element_bytes);
}

}  // namespace millrace::server::codec
