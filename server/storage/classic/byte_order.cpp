#include "server/storage/classic/byte_order.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

namespace millrace::server::classic {
namespace {

using Lanes [[gnu::vector_size(32)]] = unsigned char;

template <std::size_t Width, std::size_t... Lane>
[[gnu::always_inline]] inline void swap_elements(const std::byte* from, std::byte* to, std::size_t bytes,
                                                 std::index_sequence<Lane...>) {
  std::size_t done = 0;
  for (; done + sizeof(Lanes) <= bytes; done += sizeof(Lanes)) {
    Lanes lanes;
    std::memcpy(&lanes, from + done, sizeof lanes);
    lanes = Lanes{lanes[Lane ^ (Width - 1)]...};
    std::memcpy(to + done, &lanes, sizeof lanes);
  }
  std::memmove(to + done, from + done, bytes - done);
  for (; done < bytes; done += Width) {
    std::reverse(to + done, to + done + Width);
  }
}

[[gnu::always_inline]] inline void swap_any(const std::byte* from, std::byte* to, std::size_t bytes,
                                            std::size_t width) {
  constexpr auto lanes = std::make_index_sequence<sizeof(Lanes)>();
  if (width == 2) {
    swap_elements<2>(from, to, bytes, lanes);
  } else if (width == 4) {
    swap_elements<4>(from, to, bytes, lanes);
  } else {
    swap_elements<8>(from, to, bytes, lanes);
  }
}

#ifdef __x86_64__
// The baseline of x86-64 has no instruction that shuffles bytes.
[[gnu::target("avx2")]] void swap_with_avx2(const std::byte* from, std::byte* to, std::size_t bytes,
                                            std::size_t width) {
  swap_any(from, to, bytes, width);
}
#endif

}  // namespace

void swap_bytes(const std::byte* from, std::byte* to, std::size_t count, std::size_t width) {
  if (width == 1 || std::endian::native == std::endian::big) {
    std::memmove(to, from, count * width);
    return;
  }
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) {
    swap_with_avx2(from, to, count * width, width);
    return;
  }
#endif
  swap_any(from, to, count * width, width);
}

}  // namespace millrace::server::classic
