#include "server/codec/likely_saving.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <utility>

namespace millrace::server::codec {
namespace {

constexpr std::uint32_t golden_fraction = 0x9E3779B1;  // of 2^32

// The searches miss the shortest repeats, which deflate uses too.
constexpr double saved_per_repeat = 3;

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

// As a fraction, by Pearson's test. Noise scores 255, give or take 23, and bytes that Huffman codes shrink by
// 1% score 700.
double saving_by_codes(const Samples& words) {
  constexpr int expected = samples * sample_bytes / 256;
  constexpr double score_of_noise = 300;
  constexpr double score_of_all = 45000;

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
  return std::max(0.0, static_cast<double>(squares) / expected - score_of_noise) / score_of_all;
}

// Finds the repeats of smooth and periodic bytes, whichever values those take.
double saving_within_samples(const Samples& words) {
  std::array<std::uint32_t, 4096> seen{};
  const std::span<const std::byte> bytes = std::as_bytes(std::span(words));
  std::size_t repeats = 0;
  for (std::size_t at = 0; at + sizeof(std::uint32_t) <= bytes.size(); ++at) {
    std::uint32_t stretch = 0;
    std::memcpy(&stretch, &bytes[at], sizeof stretch);
    repeats += std::exchange(seen[stretch * golden_fraction >> 20], stretch) == stretch ? 1 : 0;
  }
  return saved_per_repeat * static_cast<double>(repeats) / static_cast<double>(bytes.size());
}

// Compares what follows each occurrence of one byte, which finds a repeated stretch at any distance. That is
// enough only for bytes that are evenly spread: others may lack the byte just where they repeat.
double saving_by_repeats(std::span<const std::byte> bytes) {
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
  return saved_per_repeat * static_cast<double>(repeats * 256) / static_cast<double>(bytes.size());
}

}  // namespace

std::size_t likely_saving(std::span<const std::byte> bytes) {
  constexpr double most_small_saving = 0.125;
  if (bytes.size() < least_judged_bytes) {
    return bytes.size();
  }
  const Samples words = take_samples(bytes);
  double saving = saving_by_codes(words);
  if (saving <= most_small_saving) {
    saving += std::max(saving_by_repeats(bytes), saving > 0 ? saving_within_samples(words) : 0);
  }
  return saving <= most_small_saving ? static_cast<std::size_t>(saving * static_cast<double>(bytes.size()))
                                     : bytes.size();
}

}  // namespace millrace::server::codec
