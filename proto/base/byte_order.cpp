#include "proto/base/byte_order.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace millrace::proto {
namespace {

using Lanes [[gnu::vector_size(32)]] = unsigned char;

template <std::size_t Width, std::size_t... Lane>
[[gnu::always_inline]] inline void swap_lanes(const void* from, void* to, std::index_sequence<Lane...>) {
  Lanes lanes;
  std::memcpy(&lanes, from, sizeof lanes);
  lanes = Lanes{lanes[Lane ^ (Width - 1)]...};
  std::memcpy(to, &lanes, sizeof lanes);
}

template <std::size_t Width>
[[gnu::always_inline]] inline void swap_elements(const std::byte* from, std::byte* to, std::size_t bytes) {
  std::size_t done = 0;
  for (; done + sizeof(Lanes) <= bytes; done += sizeof(Lanes)) {
    swap_lanes<Width>(from + done, to + done, std::make_index_sequence<sizeof(Lanes)>());
  }
  std::memmove(to + done, from + done, bytes - done);
  for (; done < bytes; done += Width) {
    std::reverse(to + done, to + done + Width);
  }
}

[[gnu::always_inline]] inline void swap_any(const std::byte* from, std::byte* to, std::size_t bytes,
                                            std::size_t width) {
  if (width == 2) {
    swap_elements<2>(from, to, bytes);
  } else if (width == 4) {
    swap_elements<4>(from, to, bytes);
  } else {
    swap_elements<8>(from, to, bytes);
  }
}

#ifdef __x86_64__
// The baseline of x86-64 has no instruction that shuffles bytes.
[[gnu::target("avx2")]] void swap_with_avx2(const std::byte* from, std::byte* to, std::size_t bytes,
                                            std::size_t width) {
  swap_any(from, to, bytes, width);
}

// Every store streams, because a cache line that gets both kinds is written twice.
template <class Word>
[[gnu::target("avx2")]] void stream_with_avx2(const std::byte* from, std::byte* to, std::size_t bytes) {
  const auto stream_word = [=](std::size_t at) {
    Word word = 0;
    std::memcpy(&word, from + at, sizeof word);
    if constexpr (sizeof word == 4) {
      _mm_stream_si32(reinterpret_cast<Word*>(to + at), static_cast<Word>(__builtin_bswap32(word)));
    } else {
      _mm_stream_si64(reinterpret_cast<Word*>(to + at), static_cast<Word>(__builtin_bswap64(word)));
    }
  };
  std::size_t done = 0;
  for (; done < bytes && reinterpret_cast<std::uintptr_t>(to + done) % sizeof(Lanes) != 0;
       done += sizeof(Word)) {
    stream_word(done);
  }
  for (; done + sizeof(Lanes) <= bytes; done += sizeof(Lanes)) {
    __m256i swapped;
    swap_lanes<sizeof(Word)>(from + done, &swapped, std::make_index_sequence<sizeof(Lanes)>());
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to + done), swapped);
  }
  for (; done < bytes; done += sizeof(Word)) {
    stream_word(done);
  }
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

void swap_bytes_streaming(const std::byte* from, std::byte* to, std::size_t count, std::size_t width) {
#ifdef __x86_64__
  if (width >= sizeof(int) && __builtin_cpu_supports("avx2")) {
    const auto stream = width == sizeof(int) ? stream_with_avx2<int> : stream_with_avx2<long long>;
    stream(from, to, count * width);
    return;
  }
#endif
  swap_bytes(from, to, count, width);
}

}  // namespace millrace::proto
