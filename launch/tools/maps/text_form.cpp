// Converts between a Map and ParallelIO's text form, which counts cells from 1 and is in Fortran's order.
#include <algorithm>
#include <cerrno>
#include <fstream>
#include <sstream>

#include "clientlib/maps/text_map.hpp"
#include "launch/cli/text.hpp"
#include "launch/tools/maps/map.hpp"

namespace millrace::launch {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

Map read_map(std::istream& in) {
  maps::TextMapReader reader(in, maps::TextMapReader::Syntax::strict);
  const std::size_t ranks = checked_rank_count(reader.read_rank_count());
  const std::vector<std::int64_t> lengths = reader.read_lengths();
  Map map{.shape = checked_shape({lengths.rbegin(), lengths.rend()})};
  const std::uint64_t cells = proto::element_count(map.shape);
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    const auto to_index = [&](std::int64_t entry) { return checked_index(entry, 1, cells, rank); };
    map.ranks.push_back(reader.read_rank(static_cast<std::int64_t>(rank), to_index));
  }
  std::string next_rank;
  std::string next_count;
  in >> next_rank >> next_count;
  if (number_from<std::int64_t>(next_rank) && number_from<std::int64_t>(next_count)) {
    proto::fail(ErrorCode::bad_file, "there are more ranks than 'npes ", ranks, "' announces");
  }
  return map;
}

// The line of the last word that was read, counted from 1.
std::ptrdiff_t current_line(std::istringstream& in) {
  in.clear();
  const std::string_view read = in.view().substr(0, static_cast<std::size_t>(in.tellg()));
  return 1 + std::ranges::count(read.substr(0, read.find_last_not_of(blanks) + 1), '\n');
}

}  // namespace

Map parse_text_map(std::string text) {
  text.erase(0, text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
  std::istringstream in(std::move(text));
  try {
    return read_map(in);
  } catch (const Error& error) {
    throw proto::within(proto::concat("line ", current_line(in)), error);
  }
}

void write_text_map(const Map& map, const std::filesystem::path& path) {
  std::ofstream file(path);
  maps::write_text_map_heading(file, std::ssize(map.ranks), {map.shape.rbegin(), map.shape.rend()});
  for (std::size_t rank = 0; rank < map.ranks.size(); ++rank) {
    std::vector<std::int64_t> entries = map.ranks[rank];
    std::ranges::transform(entries, entries.begin(), [](std::int64_t index) { return index + 1; });
    maps::write_text_map_rank(file, static_cast<std::int64_t>(rank), entries);
  }
  file.close();
  if (!file) {
    proto::fail(ErrorCode::storage, "cannot write '", path.string(), "': ", proto::system_reason(errno));
  }
}

}  // namespace millrace::launch
