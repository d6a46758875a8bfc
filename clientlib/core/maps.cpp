#include "clientlib/core/maps.hpp"

#include <algorithm>
#include <map>

#include "proto/base/errors.hpp"

namespace millrace::client {
namespace {

using proto::fail;
using proto::Shape;

void append(std::vector<CellRun>& stretches, const CellRun& next) {
  if (!stretches.empty()) {
    CellRun& last = stretches.back();
    if (last.global + last.length == next.global && last.local + last.length == next.local) {
      last.length += next.length;
      return;
    }
  }
  stretches.push_back(next);
}

Shape per_dimension(const Extents& extents, std::string_view what, const Shape& shape) {
  if (extents.size() != shape.size()) {
    fail(ErrorCode::invalid, "a box's ", what, " has ", extents.size(), " entries, and the shape ",
         proto::describe(shape), " needs ", shape.size());
  }
  return to_shape(extents, "a box's " + std::string(what));
}

void add_box(LocalCells& local_cells, const Shape& shape, const Box& box) {
  const Shape start = per_dimension(box.start, "start", shape);
  const Shape count = per_dimension(box.count, "count", shape);
  const Shape before = box.halo.empty() ? Shape(shape.size()) : per_dimension(box.halo, "halo", shape);
  const Shape after = box.halo_after.empty() ? before : per_dimension(box.halo_after, "halo", shape);
  Shape padded;
  for (std::size_t d = 0; d < shape.size(); ++d) {
    if (proto::checked_sum(start[d], count[d]) > shape[d]) {
      fail(ErrorCode::bounds, "a box with start ", start[d], " and count ", count[d], " in dimension ", d,
           " passes the end of the shape ", proto::describe(shape));
    }
    padded.push_back(proto::checked_sum(proto::checked_sum(before[d], count[d]), after[d]));
  }
  const std::uint64_t base = local_cells.local_size;
  local_cells.local_size = proto::checked_sum(base, proto::element_count(padded));

  const std::uint64_t row = shape.empty() ? 1 : count.back();
  Shape at(shape.size());
  for (std::uint64_t left = proto::element_count(count); left > 0; left -= row) {
    CellRun next{.length = row};
    for (std::size_t d = 0; d < shape.size(); ++d) {
      next.global = next.global * shape[d] + start[d] + at[d];
      next.local = next.local * padded[d] + before[d] + at[d];
    }
    next.local += base;
    append(local_cells.stretches, next);
    for (std::size_t d = shape.size(); d > 1; --d) {
      ++at[d - 2];
      if (at[d - 2] != count[d - 2]) {
        break;
      }
      at[d - 2] = 0;
    }
  }
}

// Cuts a rank's cells of one block into segments.
class BlockCutter {
 public:
  void add(std::uint64_t cell, std::uint64_t local, std::uint64_t length, std::uint64_t most_elements) {
    while (length > 0) {
      if (parts_.empty() || parts_.back().first.size() == most_elements) {
        parts_.emplace_back();
      }
      auto& [cells, locals] = parts_.back();
      const auto taken = static_cast<std::uint32_t>(std::min(length, most_elements - cells.size()));
      cells.add(cell, taken);
      locals.add(local, taken);
      cell += taken;
      local += taken;
      length -= taken;
    }
  }

  void finish(std::uint32_t round, std::uint32_t owner, std::vector<LocalSegment>& segments) {
    for (auto& [cells, locals] : parts_) {
      const auto index = static_cast<std::uint32_t>(segments.size());
      segments.push_back({.segment = {.rank = 0,
                                      .index = index,
                                      .round = round,
                                      .owner = owner,
                                      .cells = std::move(cells).finish()},
                          .local = std::move(locals).finish()});
    }
  }

 private:
  std::vector<std::pair<proto::SelectionBuilder, proto::SelectionBuilder>> parts_;
};

}  // namespace

Shape to_shape(const Extents& extents, std::string_view what) {
  for (const std::int64_t extent : extents) {
    if (extent < 0) {
      fail(ErrorCode::invalid, what, " holds the negative number ", extent);
    }
  }
  return {extents.begin(), extents.end()};
}

LocalCells local_cells_of(const Shape& shape, std::span<const std::int64_t> indices) {
  const std::uint64_t elements = proto::element_count(shape);
  LocalCells local_cells{.local_size = indices.size()};
  for (std::uint64_t local = 0; local < indices.size(); ++local) {
    if (indices[local] < 0) {
      continue;
    }
    const auto global = static_cast<std::uint64_t>(indices[local]);
    if (global >= elements) {
      fail(ErrorCode::bounds, "index ", global, " (entry ", local,
           " of the map) is past the end of the shape ", proto::describe(shape), ", which has ", elements,
           " elements counted from 0");
    }
    append(local_cells.stretches, {.global = global, .local = local, .length = 1});
  }
  return local_cells;
}

LocalCells local_cells_of(const Shape& shape, std::span<const Box> boxes) {
  LocalCells local_cells;
  for (const Box& box : boxes) {
    add_box(local_cells, shape, box);
  }
  return local_cells;
}

std::vector<LocalSegment> cut(std::vector<CellRun> stretches, const proto::Shares& shares,
                              std::uint64_t most_elements) {
  if (!std::ranges::is_sorted(stretches, {}, &CellRun::global)) {
    std::ranges::sort(stretches, {}, &CellRun::global);
  }
  std::map<std::pair<std::uint32_t, std::uint32_t>, BlockCutter> cutters;
  BlockCutter* cutter = nullptr;
  proto::Range block;
  for (CellRun left : stretches) {
    while (left.length > 0) {
      if (cutter == nullptr || left.global < block.begin || left.global >= block.end) {
        const std::uint32_t round = shares.round_of(left.global);
        const std::uint32_t owner = shares.owner_of(left.global);
        block = shares.block(owner, round);
        cutter = &cutters[{round, owner}];
      }
      const std::uint64_t taken = std::min(left.length, block.end - left.global);
      cutter->add(left.global - block.begin, left.local, taken, most_elements);
      left = {.global = left.global + taken, .local = left.local + taken, .length = left.length - taken};
    }
  }
  std::vector<LocalSegment> segments;
  for (auto& [place, each] : cutters) {
    each.finish(place.first, place.second, segments);
  }
  return segments;
}

std::vector<std::int64_t> indices_of(std::span<const LocalSegment> segments, const proto::Shares& shares,
                                     std::uint64_t local_size) {
  std::vector<std::int64_t> indices(local_size, -1);
  std::vector<std::int64_t> packed;
  for (const auto& [segment, local] : segments) {
    const std::uint64_t base = shares.block(segment.owner, segment.round).begin;
    packed.clear();
    segment.cells.for_each([&](std::uint64_t first, std::uint64_t length) {
      for (std::uint64_t cell = first; cell < first + length; ++cell) {
        packed.push_back(static_cast<std::int64_t>(base + cell));
      }
    });
    local.scatter(reinterpret_cast<const std::byte*>(packed.data()),
                  reinterpret_cast<std::byte*>(indices.data()), sizeof(std::int64_t));
  }
  return indices;
}

}  // namespace millrace::client
