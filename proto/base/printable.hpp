// Shows text that may hold a user's names, so that it can neither steer a terminal nor forge a line of a log.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>

namespace millrace::proto {

// The bytes of the first character of `text`, or 0 if that is a control character or is not UTF-8.
inline std::size_t printable_character_size(std::string_view text) {
  const auto byte = [&](std::size_t at) -> unsigned {
    return at < text.size() ? static_cast<unsigned char>(text[at]) : 0;
  };
  const unsigned lead = byte(0);
  if (lead < 0xc2 || lead > 0xf4) {
    return lead >= 0x20 && lead < 0x7f ? 1 : 0;
  }
  const std::size_t size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  unsigned code = lead & (0x7fU >> size);
  for (std::size_t at = 1; at < size; ++at) {
    if ((byte(at) & 0xc0U) != 0x80) {
      return 0;
    }
    code = code << 6U | (byte(at) & 0x3fU);
  }
  const unsigned least = size == 2 ? 0xa0 : size == 3 ? 0x800 : 0x10000;
  const bool is_character = code >= least && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  const bool breaks_or_reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return is_character && !breaks_or_reorders ? size : 0;
}

// The bytes of control characters, and those that are not UTF-8, become \x1b and the like. Text that is
// already printable stays as it is.
inline std::string printable(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string shown;
  while (!text.empty()) {
    // The controls from U+0080 to U+009F are shown by their code, which is their second byte.
    if (text.size() > 1 && text[0] == '\xc2' && (text[1] & 0xe0) == 0x80) {
      text.remove_prefix(1);
    }
    const std::size_t size = printable_character_size(text);
    const auto first = static_cast<unsigned char>(text.front());
    if (size == 0) {
      shown += {'\\', 'x', digits[first / 16], digits[first % 16]};
    }
    shown += text.substr(0, size);
    text.remove_prefix(size == 0 ? 1 : size);
  }
  return shown;
}

// Prints "SPEAKER: TEXT" on standard error, as one printable line in one write.
inline void print_message(std::string_view text, std::string_view speaker = "millrace") {
  std::fputs((std::string(speaker) + ": " + printable(text) + '\n').c_str(), stderr);
}

}  // namespace millrace::proto
