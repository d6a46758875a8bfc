// The lengths of windows and files, as a stream file gives them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace millrace::proto {

struct Period {
  enum class Unit : std::uint8_t { once, steps, microseconds, months };

  Unit unit = Unit::once;
  std::int64_t count = 0;
  std::string text;  // as it was written
};

Period parse_period(std::string_view text);  // "1 month", "5d", "0.5 seconds", "10 steps", "once"

std::string in_words(const Period& period);  // "6 hours", however it was written

// A model's time step, which need not be a whole number of microseconds.
struct StepLength {
  std::int64_t microseconds = 0;  // the nearest
  double remainder = 0;           // what that lacks, from -0.5 to 0.5
};

// Takes the number for the simple fraction that it was rounded from, so that 108 steps of 100/3 s are an hour
// in single precision too. Throws unless the step is positive and within the limit.
StepLength length_of_step(double seconds);

}  // namespace millrace::proto
