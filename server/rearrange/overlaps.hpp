// Finds and resolves overlaps: cells of a block that a map holds more than once.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "proto/base/errors.hpp"
#include "proto/model/selection.hpp"

namespace millrace::server {

// Returns an error that names one overlapping cell and its ranks, if there is one. `block` is the range that
// the segments lie in.
std::optional<Error> find_overlap(std::span<const proto::Segment* const> segments, proto::Range block);

// The part of a segment that is written when the lowest rank wins each cell.
struct WinningPart {
  proto::Selection cells;     // in the block
  proto::Selection elements;  // the positions of those cells in the segment's piece
  std::uint64_t at = 0;       // the number of cells in the parts before it
};

// Returns one WinningPart for each segment.
std::vector<WinningPart> resolve_overlaps(std::span<const proto::Segment* const> segments,
                                          proto::Range block);

}  // namespace millrace::server
