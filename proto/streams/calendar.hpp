// CF's calendars. A time is a count of microseconds since 0000-01-01 00:00 of its calendar.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace millrace::proto {

constexpr std::int64_t second_us = 1'000'000;
constexpr std::int64_t day_us = 86'400 * second_us;
constexpr std::int64_t last_year = 200'000;

// No time and no period is larger, so the sum of one of each fits 63 bits.
constexpr std::int64_t latest_time = (last_year + 1) * 366 * day_us;
constexpr std::int64_t longest_period = 10'000 * 366 * day_us;

struct Date {
  std::int64_t year = 0;
  int month = 1;
  int day = 1;
  std::int64_t time_of_day = 0;  // microseconds
};

class Calendar {
 public:
  // Takes CF's names and their synonyms.
  explicit Calendar(std::string_view name);

  std::string_view name() const;

  // Reads "1850-01-01", "1850-01-01 06:00" or "1850-01-01T06:00:00.5". Throws if there is no such date.
  std::int64_t parse(std::string_view text) const;
  std::string format(std::int64_t time) const;  // "1850-01-01 06:00:00"

  std::int64_t time_of(const Date& date) const;
  Date date_of(std::int64_t time) const;

  // The same day of a later month, or that month's last day if it is shorter.
  std::int64_t add_months(std::int64_t time, std::int64_t months) const;

 private:
  enum class Kind : std::uint8_t { noleap, days360, all_leap, julian, proleptic_gregorian, standard };

  std::int64_t days_before_year(std::int64_t year) const;
  int days_in_month(std::int64_t year, int month) const;

  Kind kind_;
};

}  // namespace millrace::proto
