// A hash of integers, for reproducible shuffles and noise.
#pragma once

#include <cstdint>

namespace millrace::launch {

// Neighbouring numbers give unrelated results, the same on every machine.
constexpr std::uint64_t mix(std::uint64_t bits) {
  constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
  bits = (bits + 1) * golden_ratio;
  bits = (bits ^ (bits >> 32)) * golden_ratio;
  return bits ^ (bits >> 29);
}

}  // namespace millrace::launch
