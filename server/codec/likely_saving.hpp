// Estimates from a sample how much deflate would save. In model output, it saves nothing of the low bytes of
// most reals.
#pragma once

#include <cstddef>
#include <span>

namespace millrace::server::codec {

constexpr std::size_t least_judged_bytes = 8192;

// In bytes. It tells small savings apart, and counts any of more than an eighth as all the bytes. So it does
// for fewer than `least_judged_bytes`. A wrong answer costs time or file size, never a value.
std::size_t likely_saving(std::span<const std::byte> bytes);

}  // namespace millrace::server::codec
