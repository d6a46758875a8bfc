// A stream's `file`: a path with {start:FORMAT}, {end:FORMAT}, {field} and the model's keys in it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proto/streams/calendar.hpp"
#include "proto/streams/period.hpp"

namespace millrace::proto {

// The start of a file's first window, and the end of its last.
struct FileSpan {
  std::int64_t start = 0;
  std::int64_t end = 0;
};

class PathTemplate {
 public:
  // Throws at an unmatched brace or an unknown directive.
  explicit PathTemplate(std::string_view text);

  // The names in braces other than start, end and field.
  std::vector<std::string> keys() const;

  // Puts in the keys' values, which are taken as they are. Throws if a key has none.
  void set_keys(const std::map<std::string, std::string>& values);

  bool has_field() const;
  bool has_end() const;

  // Throws unless files that begin `split` apart get different names.
  void check_distinguishes(const Period& split) const;

  std::string expand(const Calendar& calendar, FileSpan span, std::string_view field) const;

  // The directory that holds every file, with its last slash, or nothing. Those below it depend on the file.
  std::string fixed_directory() const;

  // A pattern for fnmatch() that fits the rest of every file's path, and some other paths.
  std::string glob() const;

  // Whether expand() can give this path. The two functions after it take only such paths.
  bool matches(std::string_view path, std::string_view field) const;

  // The earliest time that the name can stand for, if it has a year. A later file's is never earlier.
  struct NamedTime {
    std::int64_t time = 0;
    bool is_end = false;
  };
  std::optional<NamedTime> time_in(const Calendar& calendar, std::string_view path,
                                   std::string_view field) const;

  std::string with_end(const Calendar& calendar, std::string_view path, std::string_view field,
                       std::int64_t end) const;

 private:
  struct Part {
    enum class Kind : std::uint8_t { text, key, field, start, end };

    Kind kind = Kind::text;
    std::string text;  // of a start or an end, the directive's letter
  };

  void add_placeholder(std::string_view inside);
  bool has_directive(Part::Kind kind, char letter) const;
  bool divide(std::string_view rest, std::string_view field, std::vector<std::string_view>& pieces) const;

  std::vector<Part> parts_;
};

}  // namespace millrace::proto
