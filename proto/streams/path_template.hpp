// A stream's `file`: a path with {start:FORMAT}, {field} and the model's keys in it.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "proto/streams/calendar.hpp"
#include "proto/streams/period.hpp"

namespace millrace::proto {

class PathTemplate {
 public:
  // Throws at an unmatched brace or an unknown directive.
  explicit PathTemplate(std::string_view text);

  // The names in braces other than start and field.
  std::vector<std::string> keys() const;

  // Puts in the keys' values, which are taken as they are. Throws if a key has none.
  void set_keys(const std::map<std::string, std::string>& values);

  bool has_field() const;

  // Throws unless files that begin `split` apart get different names.
  void check_distinguishes(const Period& split) const;

  std::string expand(const Calendar& calendar, std::int64_t start, std::string_view field) const;

  // The text before the first {start} or {field}. The directories in it are the same for every file.
  std::string fixed_part() const;

 private:
  struct Part {
    enum class Kind : std::uint8_t { text, key, field, directive };

    Kind kind = Kind::text;
    std::string text;  // of a directive, its letter
  };

  void add_placeholder(std::string_view inside);
  bool has_directive(char letter) const;

  std::vector<Part> parts_;
};

}  // namespace millrace::proto
