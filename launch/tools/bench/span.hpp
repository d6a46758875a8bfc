// Time intervals that a benchmark's ranks measure.
#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace millrace::launch {

// Instants of different processes are comparable, because a machine has one steady clock.
using Instant = std::chrono::steady_clock::time_point;

struct Span {
  Instant begin;
  Instant end;
};

// From the first beginning to the last end.
inline double seconds_across(const std::vector<Span>& spans) {
  const Instant begin = std::ranges::min(spans, {}, &Span::begin).begin;
  const Instant end = std::ranges::max(spans, {}, &Span::end).end;
  return std::chrono::duration<double>(end - begin).count();
}

}  // namespace millrace::launch
