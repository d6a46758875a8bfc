#include "proto/resident/spans.hpp"

#include <algorithm>

namespace millrace::proto {
namespace {

constexpr std::uint64_t elements_per_system_call = 1024;  // copying these takes as long

}  // namespace

std::vector<Span> spans_of(const Selection& selection) {
  std::vector<Span> spans;
  selection.for_each([&](std::uint64_t first, std::uint64_t length) {
    for (const std::uint64_t end = first + length; first < end;) {
      if (spans.empty() || first - spans.back().cells.end > elements_per_system_call ||
          first - spans.back().cells.begin >= most_span_elements) {
        spans.push_back({.cells = {.begin = first, .end = first}});
      }
      Span& span = spans.back();
      span.cells.end = std::min(end, span.cells.begin + most_span_elements);
      span.held += span.cells.end - first;
      first = span.cells.end;
    }
  });
  return spans;
}

std::uint64_t span_cost(const Selection& selection) {
  if (!selection.ascending()) {
    return std::uint64_t{1} << 40;
  }
  std::uint64_t cost = 0;
  for (const Span& span : spans_of(selection)) {
    cost += span.cells.size() + elements_per_system_call;
  }
  return cost;
}

}  // namespace millrace::proto
