// Compares the values that a benchmark reads back with those that it wrote.
#pragma once

#include <cstddef>

#include "launch/tools/maps/rank_part.hpp"

namespace millrace::launch {

// Throws, naming the first cell, unless `found` is what was written, to within the bits that were kept.
void check_values(const Input& written, const std::byte* found, const RankPart& part, int keep_bits);

}  // namespace millrace::launch
