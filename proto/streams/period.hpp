// The lengths of windows and files, as a stream file gives them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "proto/base/fields.hpp"

namespace millrace::proto {

struct Period {
  enum class Unit : std::uint8_t { once, steps, microseconds, months };

  Unit unit = Unit::once;
  std::int64_t count = 0;
  std::string text;  // as it was written

  MILLRACE_FIELDS(unit, count, text)
};

Period parse_period(std::string_view text);  // "1 month", "6 hours", "0.5 seconds", "10 steps", "once"

// A model's time step as whole microseconds. Throws unless that is positive and within the limit.
std::int64_t microseconds_of_step(double seconds);

}  // namespace millrace::proto
