// ParallelIO's text form:
//   version 2001 npes RANKS ndims D
//   D lengths
//   for each rank, "RANK COUNT" and a line of COUNT entries
// Whatever follows, usually a backtrace, means nothing.
#include <algorithm>
#include <cctype>
#include <cerrno>
#include <fstream>

#include "launch/cli/text.hpp"
#include "launch/tools/maps/map.hpp"
#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"

namespace millrace::launch {
namespace {

using proto::fail;

constexpr std::int64_t version = 2001;
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

std::string shown(std::string_view word) {
  if (word.empty()) {
    return "the end of the file";
  }
  const bool printable = std::ranges::all_of(word, [](unsigned char c) { return std::isprint(c) != 0; });
  return printable ? proto::concat("'", word.substr(0, 40), "'") : "bytes that are not ASCII text";
}

class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  std::size_t line() const {
    const std::string_view before = text_.substr(0, std::min(position_, trimmed_size()));
    return 1 + static_cast<std::size_t>(std::ranges::count(before, '\n'));
  }

  // Empty at the end of the text.
  std::string_view next() {
    const std::size_t begin = std::min(text_.find_first_not_of(blanks, position_), text_.size());
    position_ = std::min(text_.find_first_of(blanks, begin), text_.size());
    return text_.substr(begin, position_ - begin);
  }

  bool at_end_of_text() const { return position_ == text_.size(); }

  bool at_end_of_line() const {
    const std::size_t following = text_.find_first_not_of(" \t", position_);
    return following == std::string_view::npos || blanks.find(text_[following]) != std::string_view::npos;
  }

  template <class... Parts>
  std::int64_t integer(const Parts&... what) {
    const std::string_view word = next();
    const std::optional<std::int64_t> number = integer_from(word);
    if (!number) {
      fail(ErrorCode::bad_file, "expected ", what..., ", but found ", shown(word));
    }
    return *number;
  }

  std::int64_t labelled(std::string_view label) {
    if (const std::string_view word = next(); word != label) {
      fail(ErrorCode::bad_file, "expected a heading such as 'version 2001 npes 16 ndims 2', but found ",
           shown(word));
    }
    return integer("a number after '", label, "'");
  }

 private:
  std::size_t trimmed_size() const { return text_.find_last_not_of(blanks) + 1; }

  std::string_view text_;
  std::size_t position_ = 0;
};

proto::Shape read_shape(Scanner& words) {
  const std::int64_t dimensions = words.labelled("ndims");
  if (dimensions < 1 || dimensions > static_cast<std::int64_t>(proto::limits::variable_dimensions)) {
    fail(ErrorCode::bad_file, "ndims is ", dimensions, ", and must be from 1 to ",
         proto::limits::variable_dimensions);
  }
  std::vector<std::int64_t> lengths;
  for (std::int64_t dimension = 0; dimension < dimensions; ++dimension) {
    lengths.insert(lengths.begin(), words.integer("the length of a dimension"));
  }
  if (!words.at_end_of_line()) {
    fail(ErrorCode::bad_file, "the lengths do not match 'ndims ", dimensions, "'");
  }
  return checked_shape(lengths);
}

std::vector<std::int64_t> read_rank(Scanner& words, std::size_t rank, std::uint64_t cells) {
  if (const std::int64_t found = words.integer("rank ", rank); found != static_cast<std::int64_t>(rank)) {
    fail(ErrorCode::bad_file, "expected rank ", rank, ", but found ", found);
  }
  const std::int64_t count = words.integer("the number of entries of rank ", rank);
  if (count < 0) {
    fail(ErrorCode::bad_file, "rank ", rank, " cannot have ", count, " entries");
  }
  std::vector<std::int64_t> indices;
  for (std::int64_t entry = 1; entry <= count; ++entry) {
    const std::int64_t number = words.integer("entry ", entry, " of the ", count, " of rank ", rank);
    indices.push_back(checked_index(number, 1, cells, rank));
  }
  if (!words.at_end_of_line()) {
    fail(ErrorCode::bad_file, "rank ", rank, " does not have the ", count, " entries that it announces");
  }
  return indices;
}

Map read_map(Scanner& words) {
  if (const std::int64_t found = words.labelled("version"); found != version) {
    fail(ErrorCode::unsupported, "version ", found, " is not known; only ", version, " is");
  }
  const std::size_t ranks = checked_rank_count(words.labelled("npes"));
  Map map{.shape = read_shape(words)};
  const std::uint64_t cells = proto::element_count(map.shape);
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    map.ranks.push_back(read_rank(words, rank, cells));
  }
  map.may_be_cut = words.at_end_of_text() && !map.ranks.back().empty();
  if (integer_from(words.next()) && integer_from(words.next())) {
    fail(ErrorCode::bad_file, "there are more ranks than 'npes ", ranks, "' announces");
  }
  return map;
}

}  // namespace

Map parse_text_map(std::string_view text) {
  Scanner words(text.substr(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0));
  try {
    return read_map(words);
  } catch (const Error& error) {
    throw proto::within(proto::concat("line ", words.line()), error);
  }
}

void write_text_map(const Map& map, const std::filesystem::path& path) {
  std::ofstream file(path);
  file << "version " << version << " npes " << map.ranks.size() << " ndims " << map.shape.size() << '\n';
  for (auto length = map.shape.rbegin(); length != map.shape.rend(); ++length) {
    file << *length << ' ';
  }
  for (std::size_t rank = 0; rank < map.ranks.size(); ++rank) {
    file << '\n' << rank << ' ' << map.ranks[rank].size() << '\n';
    for (const std::int64_t index : map.ranks[rank]) {
      file << index + 1 << ' ';
    }
  }
  file << '\n';
  file.close();
  if (!file) {
    fail(ErrorCode::storage, "cannot write '", path.string(), "': ", proto::system_reason(errno));
  }
}

}  // namespace millrace::launch
