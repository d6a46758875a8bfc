// Time intervals that a benchmark's ranks measure.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>

namespace millrace::launch {

// Instants of different processes are comparable, because a machine has one steady clock.
using Instant = std::chrono::steady_clock::time_point;

struct Span {
  Instant begin;
  Instant end;
};

// From the first beginning to the last end.
template <class Items, class SpanOf = std::identity>
double seconds_across(const Items& items, SpanOf span_of = {}) {
  Span all{.begin = Instant::max(), .end = Instant::min()};
  for (const auto& item : items) {
    const Span& span = std::invoke(span_of, item);
    all = {.begin = std::min(all.begin, span.begin), .end = std::max(all.end, span.end)};
  }
  return std::chrono::duration<double>(all.end - all.begin).count();
}

}  // namespace millrace::launch
