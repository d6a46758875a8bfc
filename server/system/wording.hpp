// Formats numbers, times and user-supplied names for people to read.
#pragma once

#include <cmath>
#include <iomanip>
#include <string>
#include <string_view>
#include <vector>

#include "proto/base/errors.hpp"
#include "proto/base/printable.hpp"
#include "proto/base/spelling.hpp"

namespace millrace::server {

using proto::printable;

inline std::string fixed(double number, int decimals) {
  return proto::concat(std::fixed, std::setprecision(decimals), number);
}

inline std::string format_time(double seconds) {
  if (seconds < 0.9995) {
    return fixed(1e3 * seconds, seconds > 0 && seconds < 0.00995 ? 1 : 0) + " ms";
  }
  if (seconds < 600) {
    return fixed(seconds, seconds < 10 ? 2 : 1) + " s";
  }
  return seconds < 7200 ? fixed(seconds / 60, 1) + " min" : fixed(seconds / 3600, 1) + " h";
}

inline std::string format_percentage(double part, double whole) {
  return fixed(whole > 0 ? 100 * part / whole : 0, 0) + "%";
}

inline std::string format_rate(double bytes_per_s) {
  return fixed(bytes_per_s / 1e6, 1) + " MB/s";
}

inline std::string counted(std::uint64_t count, std::string_view noun) {
  return proto::concat(count, " ", noun, count == 1 ? "" : "s");
}

// The first row holds the headings.
using Table = std::vector<std::vector<std::string>>;

}  // namespace millrace::server
