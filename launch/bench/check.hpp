#pragma once

#include <cstddef>

#include "launch/maps/portion.hpp"

namespace millrace::launch {

// Throws, naming the first cell, unless `found` is what was written, to within the bits that were kept.
void check_values(const Input& written, const std::byte* found, const Portion& portion, int keep_bits);

}  // namespace millrace::launch
