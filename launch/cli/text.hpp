// Trims, splits and parses the text of arguments and settings.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "proto/base/spelling.hpp"

namespace millrace::launch {

constexpr std::string_view blanks = " \t\r\n\f\v";

using proto::number_from;
using proto::trimmed;

// The trimmed pieces between any of `separators`, empty ones included.
inline std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> pieces;
  for (std::size_t begin = 0; begin <= text.size();) {
    const std::size_t end = std::min(text.find_first_of(separators, begin), text.size());
    pieces.emplace_back(trimmed(text.substr(begin, end - begin)));
    begin = end + 1;
  }
  return pieces;
}

}  // namespace millrace::launch
