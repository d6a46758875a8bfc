#include "server/codec/noise.hpp"

#include <array>
#include <cstdint>
#include <cstring>

namespace millrace::server::codec {
namespace {

constexpr std::uint32_t golden_fraction = 0x9E3779B1;  // of 2^32

constexpr std::size_t samples = 128;
constexpr std::size_t sample_bytes = 32;
using Samples = std::array<std::uint64_t, samples * sample_bytes / sizeof(std::uint64_t)>;

Samples take_samples(std::span<const std::byte> bytes) {
  Samples words;
  const std::size_t stretch = bytes.size() / samples;
  for (std::uint32_t sample = 0; sample < samples; ++sample) {
    // Evenly spaced samples would all meet the same columns of a grid, and might miss its masked regions.
    const std::uint32_t fraction = sample * sample * golden_fraction;
    const std::uint64_t offset = std::uint64_t{fraction} * (stretch - sample_bytes) >> 32;
    std::memcpy(&words[sample * sample_bytes / sizeof(std::uint64_t)], &bytes[stretch * sample + offset],
                sample_bytes);
  }
  return words;
}

// Pearson's test. Noise scores 255, give or take 23, and bytes that Huffman codes shrink by 1% score 700.
bool is_evenly_spread(std::span<const std::byte> bytes) {
  constexpr int expected = samples * sample_bytes / 256;
  constexpr int highest_score = 400;
  const Samples words = take_samples(bytes);

  // Several tables, because each increment of one count waits for the one before.
  std::array<std::array<int, 256>, 4> tables{};
  for (std::size_t i = 0; i < words.size(); i += 2) {
    const std::uint64_t first = words[i];
    const std::uint64_t second = words[i + 1];
#pragma GCC unroll 8
    for (std::size_t byte = 0; byte < 8; ++byte) {
      ++tables[byte % 2][(first >> (8 * byte)) & 0xFF];
      ++tables[2 + byte % 2][(second >> (8 * byte)) & 0xFF];
    }
  }
  int squares = 0;
  for (std::size_t value = 0; value < 256; ++value) {
    const int count = tables[0][value] + tables[1][value] + tables[2][value] + tables[3][value];
    squares += (count - expected) * (count - expected);
  }
  return squares < highest_score * expected;
}

// Compares what follows each occurrence of one byte, which finds a repeated stretch at any distance.
bool has_repeats(std::span<const std::byte> bytes) {
  constexpr int landmark = 0x5A;
  std::array<std::uint32_t, 1024> seen{};
  std::size_t repeats = 0;
  const std::byte* const end = bytes.data() + bytes.size() - sizeof(std::uint32_t);
  const std::byte* at = bytes.data();
  while (const void* found = std::memchr(at, landmark, static_cast<std::size_t>(end - at))) {
    at = static_cast<const std::byte*>(found) + 1;
    std::uint32_t sequel = 0;
    std::memcpy(&sequel, at, sizeof sequel);
    std::uint32_t& earlier = seen[sequel * golden_fraction >> 22];
    repeats += earlier == sequel ? 1 : 0;
    earlier = sequel;
  }
  return repeats * 256 > bytes.size() / 100;
}

}  // namespace

bool is_noise(std::span<const std::byte> bytes) {
  return bytes.size() >= least_judged_bytes && is_evenly_spread(bytes) && !has_repeats(bytes);
}

}  // namespace millrace::server::codec
