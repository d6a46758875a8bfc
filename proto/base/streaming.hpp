// Copies that pass the processor's cache by. An ordinary store first loads the line that it overwrites, so
// these move a third fewer bytes, if the target would have left the cache before its use anyway.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace millrace::proto {

enum class Stores : std::uint8_t { cached, streaming };

// As memcpy. Other threads see the bytes only after end_streaming(). Arm's processors stream by themselves.
inline void copy_streaming(std::byte* to, const std::byte* from, std::size_t bytes) {
#ifdef __SSE2__
  constexpr std::size_t least_bytes = 256;
  constexpr std::size_t word = sizeof(int);
  constexpr std::size_t vector = sizeof(__m128i);
  const auto address = [&] { return reinterpret_cast<std::uintptr_t>(to); };
  const auto advance = [&](std::size_t done) {
    to += done;
    from += done;
    bytes -= done;
  };
  const auto copy_word = [&] {
    int value = 0;
    std::memcpy(&value, from, word);
    _mm_stream_si32(reinterpret_cast<int*>(to), value);
    advance(word);
  };
  if (bytes >= least_bytes && (address() | bytes) % word == 0) {
    while (address() % vector != 0) {
      copy_word();
    }
#pragma GCC unroll 4
    for (; bytes >= vector; advance(vector)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
    }
    while (bytes > 0) {
      copy_word();
    }
    return;
  }
#endif
  std::memcpy(to, from, bytes);
}

inline void end_streaming() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

}  // namespace millrace::proto
