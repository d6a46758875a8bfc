// The ranges of a resident file that a rank reads to get its own cells.
#pragma once

#include <vector>

#include "proto/model/selection.hpp"

namespace millrace::proto {

// So that a span of doubles stays in the processor's second-level cache.
constexpr std::uint64_t most_span_elements = 32768;

// Consecutive elements that are read with one system call.
struct Span {
  Range cells;
  std::uint64_t held = 0;  // how many of them are selected
};

// The spans ascend and cover the selection, which must be ascending too.
std::vector<Span> spans_of(const Selection& selection);

// What reading the spans costs, as a number of elements to copy. A selection that is not ascending costs more
// than any that is.
std::uint64_t span_cost(const Selection& selection);

}  // namespace millrace::proto
