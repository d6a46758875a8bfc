// Any input may be refused with an Error. What is accepted must keep these promises.
#pragma once

#include <cstdio>
#include <cstdlib>

#include "launch/tools/maps/map.hpp"

namespace millrace::fuzz {

inline void promise(bool kept, const char* what) {
  if (!kept) {
    std::fprintf(stderr, "broken promise: %s\n", what);
    std::abort();
  }
}

inline void check_map(const launch::Map& map) {
  promise(!map.shape.empty() && !map.ranks.empty(), "a map has a shape and a rank");
  const launch::MapStatistics statistics = launch::statistics_of(map);
  for (const auto& indices : map.ranks) {
    for (const std::int64_t index : indices) {
      promise(index == -1 || static_cast<std::uint64_t>(index) < statistics.cells,
              "an index lies in its shape");
    }
  }
  promise(statistics.holes <= statistics.cells, "a map has no more holes than cells");
}

}  // namespace millrace::fuzz
