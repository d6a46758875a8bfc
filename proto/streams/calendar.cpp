#include "proto/streams/calendar.hpp"

#include <algorithm>
#include <array>
#include <cstdio>

#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"

namespace millrace::proto {
namespace {

// In the order of Calendar::Kind, and then three synonyms.
constexpr std::array<std::string_view, 9> calendar_names{
    "noleap",   "360_day", "all_leap", "julian",   "proleptic_gregorian",
    "standard", "365_day", "366_day",  "gregorian"};
constexpr std::array<std::uint8_t, 9> calendar_kinds{0, 1, 2, 3, 4, 5, 0, 2, 5};

// Reads the numbers of a date one after another.
class DateReader {
 public:
  explicit DateReader(std::string_view text) : rest_(text) {}

  bool at_end() const { return rest_.empty(); }

  // Takes the next character if it is one of `characters`.
  bool skip(std::string_view characters) {
    const bool found = !rest_.empty() && characters.find(rest_.front()) != std::string_view::npos;
    rest_.remove_prefix(found ? 1 : 0);
    return found;
  }

  // Returns -1 unless the separator and a number follow.
  int number_after(std::string_view separators) {
    const bool separated = separators.empty() || skip(separators);
    const std::string_view text = digits();
    return separated && !text.empty() && text.size() <= 9 ? std::stoi(std::string(text)) : -1;
  }

  std::string_view digits() {
    const std::string_view text = rest_.substr(0, rest_.find_first_not_of("0123456789"));
    rest_.remove_prefix(text.size());
    return text;
  }

  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

// Reads " 06:00", "T06:00:00" or " 06:00:00.5". Returns -1 for anything else.
std::int64_t read_time_of_day(DateReader& reader) {
  const int hour = reader.number_after(" T_");
  const int minute = reader.number_after(":");
  const int second = reader.rest().starts_with(':') ? reader.number_after(":") : 0;
  std::string fraction(reader.skip(".") ? reader.digits() : "");
  fraction.resize(6, '0');
  reader.skip("Z");
  if (std::min({hour, minute, second}) < 0 || hour > 23 || minute > 59 || second > 59 || !reader.at_end()) {
    return -1;
  }
  return ((hour * 60 + minute) * 60 + second) * second_us + std::stoi(fraction);
}

}  // namespace

Calendar::Calendar(std::string_view name)
    : kind_(static_cast<Kind>(calendar_kinds.at(choose(name, calendar_names, "calendar")))) {}

std::string_view Calendar::name() const {
  return calendar_names.at(static_cast<std::size_t>(kind_));
}

std::int64_t Calendar::days_before_year(std::int64_t year) const {
  switch (kind_) {
    case Kind::noleap:
      return 365 * year;
    case Kind::days360:
      return 360 * year;
    case Kind::all_leap:
      return 366 * year;
    case Kind::julian:
      return 365 * year + (year + 3) / 4;
    default:
      return 365 * year + (year + 3) / 4 - (year + 99) / 100 + (year + 399) / 400;
  }
}

int Calendar::days_in_month(std::int64_t year, int month) const {
  constexpr std::array<int, 12> lengths{31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
  if (kind_ == Kind::days360) {
    return 30;
  }
  const bool leap_day = month == 2 && days_before_year(year + 1) - days_before_year(year) == 366;
  return lengths.at(month - 1) + (leap_day ? 1 : 0);
}

std::int64_t Calendar::time_of(const Date& date) const {
  std::int64_t days = days_before_year(date.year) + date.day - 1;
  for (int month = 1; month < date.month; ++month) {
    days += days_in_month(date.year, month);
  }
  return days * day_us + date.time_of_day;
}

Date Calendar::date_of(std::int64_t time) const {
  const std::int64_t days = time / day_us;
  Date date{.year = days * 400 / days_before_year(400) + 1, .time_of_day = time % day_us};
  while (days_before_year(date.year) > days) {
    --date.year;
  }
  date.day += static_cast<int>(days - days_before_year(date.year));
  while (date.day > days_in_month(date.year, date.month)) {
    date.day -= days_in_month(date.year, date.month);
    ++date.month;
  }
  return date;
}

std::int64_t Calendar::add_months(std::int64_t time, std::int64_t months) const {
  Date date = date_of(time);
  const std::int64_t month = date.year * 12 + date.month - 1 + months;
  date.year = month / 12;
  date.month = static_cast<int>(month % 12) + 1;
  date.day = std::min(date.day, days_in_month(date.year, date.month));
  return time_of(date);
}

std::int64_t Calendar::parse(std::string_view text) const {
  DateReader reader(trimmed(text));
  Date date{
      .year = reader.number_after(""), .month = reader.number_after("-"), .day = reader.number_after("-")};
  date.time_of_day = reader.at_end() ? 0 : read_time_of_day(reader);
  if (std::min<std::int64_t>({date.year, date.month, date.day, date.time_of_day}) < 0) {
    fail(ErrorCode::invalid, "'", text, "' is not a date such as 1850-01-01 or 1850-01-01 06:00:00");
  }
  if (date.year > last_year) {
    fail(ErrorCode::invalid, "'", text, "' is after the year ", last_year, ", which is the limit");
  }
  if (date.month < 1 || date.month > 12 || date.day < 1 || date.day > days_in_month(date.year, date.month)) {
    fail(ErrorCode::invalid, "the calendar ", name(), " has no date '", text, "'");
  }
  if (kind_ == Kind::standard && time_of(date) < time_of({.year = 1582, .month = 10, .day = 15})) {
    fail(ErrorCode::invalid, "'", text,
         "' is before 1582-10-15, where the calendar standard changes its rules; use proleptic_gregorian or "
         "julian");
  }
  return time_of(date);
}

std::string Calendar::format(std::int64_t time) const {
  const Date date = date_of(time);
  const auto second = static_cast<int>(date.time_of_day / second_us);
  const auto fraction = static_cast<int>(date.time_of_day % second_us);
  std::array<char, 96> text{};
  std::snprintf(text.data(), text.size(), "%04d-%02d-%02d %02d:%02d:%02d.%06d", static_cast<int>(date.year),
                date.month, date.day, second / 3600, second / 60 % 60, second % 60, fraction);
  const std::string whole = text.data();
  return fraction == 0 ? whole.substr(0, whole.find('.')) : whole;
}

}  // namespace millrace::proto
