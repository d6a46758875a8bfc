// Reads and writes ParallelIO's text decomposition files, one rank's map at a time:
//   version 2001 npes RANKS ndims D
//   D lengths
//   for each rank, "RANK COUNT" and a line of COUNT entries
// Whatever follows, usually a backtrace, is not read. The code is all in this header because the ParallelIO
// layer does not link millrace_proto.
#pragma once

#include <algorithm>
#include <cctype>
#include <charconv>
#include <functional>
#include <istream>
#include <vector>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"

namespace millrace::maps {

constexpr std::int64_t text_map_version = 2001;

// Call read_rank_count(), read_lengths(), then read_rank() for each rank. Each throws an Error for damage.
class TextMapReader {
 public:
  // `strict` also checks the heading's labels, the limit on ndims, that each number is a whole word, and that
  // each list ends its line.
  enum class Syntax : std::uint8_t { lenient, strict };

  TextMapReader(std::istream& in, Syntax syntax) : in_(in), strict_(syntax == Syntax::strict) {}

  std::int64_t read_rank_count() {
    const std::int64_t version = read_labelled("version");
    if (version != text_map_version) {
      proto::fail(ErrorCode::unsupported, "version ", version, " is not known; only ", text_map_version,
                  " is");
    }
    return read_labelled("npes");
  }

  // In the file's order.
  std::vector<std::int64_t> read_lengths() {
    const std::int64_t count = read_labelled("ndims");
    if (count < 0 || (strict_ && (count == 0 || count > std::int64_t{proto::limits::variable_dimensions}))) {
      proto::fail(ErrorCode::bad_file, "ndims is ", count, ", and must be from 1 to ",
                  proto::limits::variable_dimensions);
    }
    std::vector<std::int64_t> lengths;
    while (std::ssize(lengths) < count) {
      lengths.push_back(read_integer("the length of a dimension"));
    }
    for (const std::int64_t length : lengths) {
      cells_ *= static_cast<double>(length);
    }
    expect_end_of_line("the lengths do not match 'ndims ", count, "'");
    return lengths;
  }

  // Passes each entry through `convert` as it is read. Throws `not_found` if another rank's map comes next.
  template <class Convert = std::identity>
  std::vector<std::int64_t> read_rank(std::int64_t rank, Convert convert = {}) {
    const std::int64_t found = read_integer("rank ", rank);
    if (found != rank) {
      proto::fail(ErrorCode::not_found, "expected rank ", rank, ", but found ", found);
    }
    const std::int64_t count = read_integer("the number of entries of rank ", rank);
    if (count < 0) {
      proto::fail(ErrorCode::bad_file, "rank ", rank, " cannot have ", count, " entries");
    }
    std::vector<std::int64_t> entries;  // not reserved, because a damaged file may announce any count
    for (std::int64_t entry = 1; entry <= count; ++entry) {
      const std::int64_t number = read_integer("entry ", entry, " of the ", count, " of rank ", rank);
      check_not_cut(number);
      entries.push_back(convert(number));
    }
    expect_end_of_line("rank ", rank, " does not have the ", count, " entries that it announces");
    return entries;
  }

 private:
  // Throws if the file ends with the entry's last digit, and a further digit would give a cell too.
  void check_not_cut(std::int64_t entry) const {
    if (in_.eof() && entry > 0 && 10 * static_cast<double>(entry) <= cells_) {
      proto::fail(ErrorCode::bad_file, "the last entry, ", entry,
                  ", may be cut short; if it is complete, end the file with a new line");
    }
  }

  // Empty at the end of the file.
  std::string read_word() {
    std::string word;
    in_ >> word;
    return word;
  }

  template <class... Parts>
  std::int64_t read_integer(const Parts&... what) {
    std::int64_t number = 0;
    if (strict_) {
      const std::string word = read_word();
      const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
      if (error != std::errc{} || end != word.data() + word.size()) {
        proto::fail(ErrorCode::bad_file, "expected ", what..., ", but found ", describe_word(word));
      }
      return number;
    }
    in_ >> number;
    if (!in_) {
      proto::fail(ErrorCode::bad_file, "expected ", what...);
    }
    return number;
  }

  std::int64_t read_labelled(std::string_view label) {
    const std::string word = read_word();
    if (strict_ && word != label) {
      proto::fail(ErrorCode::bad_file,
                  "expected a heading such as 'version 2001 npes 16 ndims 2', but found ",
                  describe_word(word));
    }
    return read_integer("a number after '", label, "'");
  }

  template <class... Parts>
  void expect_end_of_line(const Parts&... complaint) {
    while (strict_ && (in_.peek() == ' ' || in_.peek() == '\t')) {
      in_.ignore();
    }
    if (strict_ && !in_.eof() && std::isspace(in_.peek()) == 0) {
      proto::fail(ErrorCode::bad_file, complaint...);
    }
  }

  static std::string describe_word(std::string_view word) {
    if (word.empty()) {
      return "the end of the file";
    }
    const bool printable = std::ranges::all_of(word, [](unsigned char c) { return std::isprint(c) != 0; });
    return printable ? proto::concat("'", word.substr(0, 40), "'") : "bytes that are not ASCII text";
  }

  std::istream& in_;
  bool strict_;
  double cells_ = 1;
};

inline void write_text_map_line(std::ostream& out, const std::vector<std::int64_t>& numbers) {
  for (const std::int64_t number : numbers) {
    out << number << ' ';
  }
  out << '\n';
}

inline void write_text_map_heading(std::ostream& out, std::int64_t ranks,
                                   const std::vector<std::int64_t>& lengths) {
  out << "version " << text_map_version << " npes " << ranks << " ndims " << lengths.size() << '\n';
  write_text_map_line(out, lengths);
}

inline void write_text_map_rank(std::ostream& out, std::int64_t rank,
                                const std::vector<std::int64_t>& entries) {
  out << rank << ' ' << entries.size() << '\n';
  write_text_map_line(out, entries);
}

}  // namespace millrace::maps
