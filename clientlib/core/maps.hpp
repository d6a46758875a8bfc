// A rank's part of a decomposition, sorted and cut into the segments that its writes travel in.
#pragma once

#include <span>
#include <vector>

#include "millrace/decomposition.hpp"
#include "proto/model/selection.hpp"
#include "proto/model/shape.hpp"
#include "proto/model/shares.hpp"

namespace millrace::client {

// Elements that are neighbours both in the global array and in the rank's buffer.
struct CellRun {
  std::uint64_t global = 0;
  std::uint64_t local = 0;
  std::uint64_t length = 0;
};

struct LocalCells {
  std::vector<CellRun> stretches;
  std::uint64_t local_size = 0;
};

// These throw if an index or a box lies outside the shape.
LocalCells local_cells_of(const proto::Shape& shape, std::span<const std::int64_t> indices);
LocalCells local_cells_of(const proto::Shape& shape, std::span<const Box> boxes);

// Throws, naming `what`, if a number is negative.
proto::Shape to_shape(const Extents& extents, std::string_view what);

struct LocalSegment {
  proto::Segment segment;
  proto::Selection local;  // the same elements, in the same order, in the rank's buffer
};

// Cuts the runs into segments of at most `most_elements` each, and returns them in (round, owner) order.
std::vector<LocalSegment> cut(std::vector<CellRun> stretches, const proto::Shares& shares,
                              std::uint64_t most_elements);

// The global index of each local element, or -1: the map that the segments were made from.
std::vector<std::int64_t> indices_of(std::span<const LocalSegment> segments, const proto::Shares& shares,
                                     std::uint64_t local_size);

}  // namespace millrace::client
