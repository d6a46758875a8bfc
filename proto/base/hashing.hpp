// A hash that is the same in every process, whichever compiler built it.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace millrace::proto {

// It takes eight bytes at a time, because the guard hashes a name in the model's own open().
inline std::uint64_t hash_of_bytes(std::string_view bytes) {
  const auto mix = [](std::uint64_t hash, std::uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ (hash >> 32U);
  };
  std::uint64_t hash = mix(0, bytes.size());
  for (std::uint64_t word = 0; bytes.size() >= sizeof word; bytes.remove_prefix(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    hash = mix(hash, word);
  }
  std::uint64_t rest = 0;
  for (const char byte : bytes) {
    rest = rest << 8U | static_cast<unsigned char>(byte);
  }
  return mix(hash, rest);
}

}  // namespace millrace::proto
