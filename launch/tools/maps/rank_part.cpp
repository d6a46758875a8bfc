#include "launch/tools/maps/rank_part.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "launch/tools/maps/mixing.hpp"
#include "proto/model/region.hpp"

namespace millrace::launch {
namespace {

using Indices = std::vector<std::int64_t>;

// The first `length % parts` pieces are one longer than the rest.
proto::Range piece(std::uint64_t length, std::uint64_t part, std::uint64_t parts) {
  const auto boundary = [&](std::uint64_t k) { return length / parts * k + std::min(k, length % parts); };
  return {.begin = boundary(part), .end = boundary(part + 1)};
}

std::vector<proto::Slab> block_of(const proto::Shape& shape, std::uint32_t rank, std::uint32_t ranks) {
  const proto::Range mine = piece(proto::element_count(shape), rank, ranks);
  return mine.empty() ? std::vector<proto::Slab>{} : proto::slabs_of_range(shape, mine.begin, mine.size());
}

// The grid of ranks is as nearly square as their number allows.
std::vector<proto::Slab> tile_of(const proto::Shape& shape, std::uint32_t rank, std::uint32_t ranks) {
  std::uint64_t few = 1;
  for (std::uint64_t factor = 2; factor * factor <= ranks; ++factor) {
    few = ranks % factor == 0 ? factor : few;
  }
  const std::size_t x = shape.size() - 1;
  const std::size_t y = x - 1;
  const std::uint64_t across = shape[x] > shape[y] ? ranks / few : few;
  const proto::Range rows = piece(shape[y], rank / across, ranks / across);
  const proto::Range columns = piece(shape[x], rank % across, across);
  if (rows.empty() || columns.empty()) {
    return {};
  }
  proto::Slab tile = proto::whole_slab(shape);
  tile.start[y] = rows.begin;
  tile.count[y] = rows.size();
  tile.start[x] = columns.begin;
  tile.count[x] = columns.size();
  return {tile};
}

Indices round_robin_of(std::uint64_t cells, std::uint32_t rank, std::uint32_t ranks) {
  Indices indices(piece(cells, rank, ranks).size());
  for (std::size_t slot = 0; slot < indices.size(); ++slot) {
    indices[slot] = static_cast<std::int64_t>(rank + slot * ranks);
  }
  return indices;
}

// A permutation of [0, cells) that needs no table: a Feistel network, repeated until it lands in range.
std::uint64_t shuffled(std::uint64_t index, std::uint64_t cells) {
  const auto half = static_cast<unsigned>(std::bit_width(cells) + 1) / 2;
  const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
  do {
    for (std::uint64_t round = 0; round < 4; ++round) {
      const std::uint64_t low = index & mask;
      index = low << half | ((index >> half ^ mix(low * 4 + round)) & mask);
    }
  } while (index >= cells);
  return index;
}

Indices random_of(std::uint64_t cells, std::uint32_t rank, std::uint32_t ranks) {
  const proto::Range mine = piece(cells, rank, ranks);
  Indices indices(mine.size());
  for (std::size_t slot = 0; slot < indices.size(); ++slot) {
    indices[slot] = static_cast<std::int64_t>(shuffled(mine.begin + slot, cells));
  }
  return indices;
}

Indices mapped_to(std::uint64_t cells, const Map& map, std::uint32_t rank) {
  const std::uint64_t layer = proto::element_count(map.shape);
  Indices indices;
  indices.reserve(cells / layer * map.ranks[rank].size());
  for (std::uint64_t base = 0; base < cells; base += layer) {
    for (const std::int64_t index : map.ranks[rank]) {
      indices.push_back(index < 0 ? index : static_cast<std::int64_t>(base) + index);
    }
  }
  return indices;
}

}  // namespace

std::optional<Pattern> pattern_named(std::string_view name) {
  constexpr std::array<std::string_view, 4> names{"block", "roundrobin", "tile", "random"};
  const auto* const found = std::ranges::find(names, name);
  return found == names.end() ? std::nullopt : std::optional(static_cast<Pattern>(found - names.begin()));
}

std::uint64_t Distribution::stride(std::uint32_t ranks) const {
  if (pattern == Pattern::roundrobin) {
    return ranks;
  }
  return pattern == Pattern::block || pattern == Pattern::whole ? 1 : 0;
}

std::function<std::uint64_t(std::uint64_t)> cell_counter(const Distribution& distribution, std::uint32_t rank,
                                                         std::uint32_t ranks) {
  if (distribution.pattern == Pattern::roundrobin || distribution.pattern == Pattern::random) {
    return [=](std::uint64_t index) { return (index + ranks - 1 - rank) / ranks; };
  }
  if (distribution.pattern == Pattern::map) {
    Indices sorted = distribution.map->ranks[rank];
    std::erase(sorted, -1);
    std::ranges::sort(sorted);
    return [sorted = std::move(sorted),
            layer = proto::element_count(distribution.map->shape)](std::uint64_t index) {
      const auto within = std::ranges::lower_bound(sorted, static_cast<std::int64_t>(index % layer));
      return index / layer * sorted.size() + static_cast<std::uint64_t>(within - sorted.begin());
    };
  }
  if (distribution.pattern == Pattern::tile && distribution.shape.size() > 1) {
    const std::vector<proto::Slab> tile = tile_of(distribution.shape, rank, ranks);
    return [cells = tile.empty() ? proto::Region(proto::Range{})
                                 : proto::Region(distribution.shape, tile.front())](std::uint64_t index) {
      return cells.elements_before(index);
    };
  }
  const proto::Range mine = piece(proto::element_count(distribution.shape), rank, ranks);
  return [mine](std::uint64_t index) { return std::clamp(index, mine.begin, mine.end) - mine.begin; };
}

RankPart::RankPart(const Distribution& distribution, std::uint32_t rank, std::uint32_t ranks)
    : shape_(distribution.shape) {
  const std::uint64_t cells = proto::element_count(shape_);
  switch (distribution.pattern) {
    case Pattern::block:
      take_boxes(block_of(shape_, rank, ranks));
      break;
    case Pattern::tile:
      take_boxes(shape_.size() > 1 ? tile_of(shape_, rank, ranks) : block_of(shape_, rank, ranks));
      break;
    case Pattern::whole:
      shape_ = {cells};
      take_boxes(rank == 0 ? block_of(shape_, 0, 1) : std::vector<proto::Slab>{});
      break;
    case Pattern::roundrobin:
      indices_ = round_robin_of(cells, rank, ranks);
      break;
    case Pattern::random:
      indices_ = random_of(cells, rank, ranks);
      break;
    case Pattern::map:
      indices_ = mapped_to(cells, *distribution.map, rank);
      break;
  }
  size_ += indices_.size();
}

void RankPart::take_boxes(std::vector<proto::Slab> boxes) {
  boxes_ = std::move(boxes);
  for (const proto::Slab& box : boxes_) {
    size_ += proto::element_count(box.count);
  }
}

void RankPart::for_each_run(const std::function<void(std::int64_t, std::uint64_t)>& visit) const {
  for (const std::int64_t index : indices_) {
    visit(index, 1);
  }
  for (const proto::Slab& box : boxes_) {
    proto::Region(shape_, box).for_each_run([&](proto::Range run) {
      visit(static_cast<std::int64_t>(run.begin), run.size());
    });
  }
}

std::int64_t RankPart::cell_at(std::uint64_t slot) const {
  std::int64_t cell = -1;
  std::uint64_t passed = 0;
  for_each_run([&](std::int64_t first, std::uint64_t count) {
    if (slot >= passed && slot < passed + count) {
      cell = first + static_cast<std::int64_t>(slot - passed);
    }
    passed += count;
  });
  return cell;
}

Decomposition RankPart::register_with(Connection& io, const DecompositionOptions& options) const {
  if (boxes_.empty()) {
    return io.decomposition(shape_, std::span<const std::int64_t>(indices_), options);
  }
  std::vector<Box> boxes;
  boxes.reserve(boxes_.size());
  for (const proto::Slab& box : boxes_) {
    boxes.push_back({.start = box.start, .count = box.count});
  }
  return io.decomposition(shape_, std::span<const Box>(boxes), options);
}

}  // namespace millrace::launch
