#include "proto/streams/period.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"
#include "proto/streams/calendar.hpp"

namespace millrace::proto {
namespace {

constexpr std::array<std::string_view, 7> period_units{"steps", "seconds", "minutes", "hours",
                                                       "days",  "months",  "years"};
constexpr std::array<double, 7> period_factors{1, 1e6, 60e6, 3600e6, 86400e6, 1, 12};

// A bare "m" is left out: it could be minutes or months.
std::size_t unit_named(const std::string& word) {
  constexpr std::array<std::array<std::string_view, 4>, 7> spellings{{{"step", "ts"},
                                                                      {"second", "s", "sec", "secs"},
                                                                      {"minute", "mi", "min", "mins"},
                                                                      {"hour", "h", "hr", "hrs"},
                                                                      {"day", "d"},
                                                                      {"month", "mo", "mon"},
                                                                      {"year", "y", "yr", "yrs"}}};
  const auto found =
      std::ranges::find_if(spellings, [&](const auto& names) { return std::ranges::count(names, word) > 0; });
  return found != spellings.end() ? found - spellings.begin() : choose(word, period_units, "unit of time");
}

// The microseconds in the first convergent of the continued fraction that lies within the tolerance.
double microseconds_in_fraction(double fraction, double tolerance) {
  constexpr double most_denominator = 1e9;
  std::array<double, 2> numerators{1, 0};
  std::array<double, 2> denominators{0, 1};
  for (double rest = fraction; std::abs(numerators[1] / denominators[1] - fraction) > tolerance;) {
    if (rest * most_denominator < denominators[1]) {
      return fraction * second_us;
    }
    const double term = std::floor(1 / rest);
    rest = 1 / rest - term;
    numerators = {numerators[1], term * numerators[1] + numerators[0]};
    denominators = {denominators[1], term * denominators[1] + denominators[0]};
  }
  return numerators[1] * second_us / denominators[1];
}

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
  const std::size_t unit = unit_named(lowered(std::string(rest, end)));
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

std::string in_words(const Period& period) {
  if (period.unit != Period::Unit::microseconds) {
    return concat(period.count, period.unit == Period::Unit::months ? " months" : " steps");
  }
  for (const auto& [seconds, unit] : {std::pair{86400, " days"}, {3600, " hours"}, {1, " seconds"}}) {
    if (period.count % (seconds * second_us) == 0) {
      return concat(period.count / (seconds * second_us), unit);
    }
  }
  return concat(period.count, " microseconds");
}

StepLength length_of_step(double seconds) {
  const double microseconds = seconds * second_us;
  if (std::isnan(seconds) || microseconds < 0.5 || microseconds > static_cast<double>(longest_period)) {
    fail(ErrorCode::invalid, "a step of ", seconds, " s is not between a microsecond and 10000 years");
  }
  if (microseconds < 1 || microseconds == std::floor(microseconds)) {
    return {.microseconds = std::llround(microseconds)};
  }
  const bool is_single = static_cast<float>(seconds) == seconds;
  const double precision =
      is_single ? std::numeric_limits<float>::epsilon() / 2 : 2 * std::numeric_limits<double>::epsilon();
  const double whole = std::floor(seconds);
  const double part = microseconds_in_fraction(seconds - whole, seconds * precision);
  return {.microseconds = static_cast<std::int64_t>(whole) * second_us + std::llround(part),
          .remainder = part - std::round(part)};
}

}  // namespace millrace::proto
