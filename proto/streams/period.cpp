#include "proto/streams/period.hpp"

#include <array>
#include <charconv>
#include <cmath>

#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"
#include "proto/streams/calendar.hpp"

namespace millrace::proto {
namespace {

constexpr std::array<std::string_view, 7> period_units{"steps", "seconds", "minutes", "hours",
                                                       "days",  "months",  "years"};
constexpr std::array<double, 7> period_factors{1, 1e6, 60e6, 3600e6, 86400e6, 1, 12};

}  // namespace

Period parse_period(std::string_view text) {
  const std::string word = lowered(text);
  if (word == "once") {
    return {.text = word};
  }
  double number = 0;
  const char* const end = word.data() + word.size();
  const auto [rest, error] = std::from_chars(word.data(), end, number, std::chars_format::fixed);
  if (error != std::errc{} || rest == end) {
    fail(ErrorCode::invalid, "'", text,
         "' is not a period such as \"1 month\", \"6 hours\", \"10 steps\" or \"once\"");
  }
  const std::string name = std::string(rest, end) + (word.ends_with('s') ? "" : "s");
  const std::size_t unit = choose(name, period_units, "unit of time");
  Period period{.unit = unit == 0  ? Period::Unit::steps
                        : unit < 5 ? Period::Unit::microseconds
                                   : Period::Unit::months,
                .text = word};
  const double count = number * period_factors.at(unit);
  const double most = period.unit == Period::Unit::months ? 120'000 : static_cast<double>(longest_period);
  if (!(count > 0.5 && count <= most)) {
    fail(ErrorCode::invalid, "the period '", text, "' is not above 0 and at most 10000 years");
  }
  if (period.unit != Period::Unit::microseconds && count != std::floor(count)) {
    fail(ErrorCode::invalid, "the period '", text, "' is not a whole number of ",
         unit == 0 ? "steps" : "months");
  }
  period.count = std::llround(count);
  return period;
}

std::int64_t microseconds_of_step(double seconds) {
  const double microseconds = seconds * second_us;
  if (std::isnan(seconds) || microseconds < 0.5 || microseconds > static_cast<double>(longest_period)) {
    fail(ErrorCode::invalid, "a step of ", seconds, " s is not between a microsecond and 10000 years");
  }
  return std::llround(microseconds);
}

}  // namespace millrace::proto
