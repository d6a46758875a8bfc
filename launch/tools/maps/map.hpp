// Decomposition files: every rank's map of one array.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "proto/model/shape.hpp"

namespace millrace::launch {

struct Map {
  std::string name;                              // for messages
  proto::Shape shape;                            // in C order
  std::vector<std::vector<std::int64_t>> ranks;  // 0-based; -1 is a skipped slot
};

struct MapStatistics {
  std::uint64_t cells = 0;
  std::uint64_t slots = 0;  // of all ranks together
  std::uint64_t skipped = 0;
  std::uint64_t holes = 0;    // cells that no rank holds
  std::uint64_t repeats = 0;  // slots for a cell that another slot has too
  std::uint64_t runs = 0;     // of neighbouring cells in neighbouring slots
};

MapStatistics statistics_of(const Map& map);

// The map in which every cell has exactly one slot. Of several slots for a cell the first is kept, and the
// holes are dealt to the ranks in equal parts.
Map with_every_cell_once(Map map);

// These throw unless the numbers are within Millrace's limits. Lengths come slowest first.
proto::Shape checked_shape(const std::vector<std::int64_t>& lengths);
std::size_t checked_rank_count(std::int64_t ranks);

// Converts an entry of a file that counts cells from `base` to a Map's index. A lower entry gives -1.
std::int64_t checked_index(std::int64_t entry, std::int64_t base, std::uint64_t cells, std::size_t rank);

// ParallelIO's text form, whose dimensions are in Fortran's order. Errors name the line.
Map parse_text_map(std::string text);
void write_text_map(const Map& map, const std::filesystem::path& path);

}  // namespace millrace::launch
