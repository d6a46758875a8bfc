// Detects, from a sample, bytes that no compressor will shrink: in model output, the low bytes of most reals.
#pragma once

#include <cstddef>
#include <span>

namespace millrace::server::codec {

constexpr std::size_t least_judged_bytes = 8192;

// False for fewer than `least_judged_bytes`. A wrong answer costs time or file size, never a value.
bool is_noise(std::span<const std::byte> bytes);

}  // namespace millrace::server::codec
