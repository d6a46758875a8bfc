#include "launch/tools/maps/map.hpp"

#include <algorithm>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"

namespace millrace::launch {

using proto::fail;

MapStatistics statistics_of(const Map& map) {
  MapStatistics statistics{.cells = proto::element_count(map.shape)};
  std::vector<std::int64_t> held;
  for (const std::vector<std::int64_t>& indices : map.ranks) {
    statistics.slots += indices.size();
    for (std::size_t slot = 0; slot < indices.size(); ++slot) {
      if (indices[slot] >= 0) {
        const bool continues = slot > 0 && indices[slot] > 0 && indices[slot - 1] == indices[slot] - 1;
        statistics.runs += continues ? 0 : 1;
        held.push_back(indices[slot]);
      }
    }
  }
  std::sort(held.begin(), held.end());
  const auto distinct = static_cast<std::uint64_t>(std::unique(held.begin(), held.end()) - held.begin());
  statistics.skipped = statistics.slots - held.size();
  statistics.repeats = held.size() - distinct;
  statistics.holes = statistics.cells - distinct;
  return statistics;
}

Map with_every_cell_once(Map map) {
  std::vector<bool> held(proto::element_count(map.shape));
  for (std::vector<std::int64_t>& indices : map.ranks) {
    for (std::int64_t& index : indices) {
      if (index >= 0 && held[index]) {
        index = -1;
      } else if (index >= 0) {
        held[index] = true;
      }
    }
  }
  const auto all_holes = static_cast<std::uint64_t>(std::count(held.begin(), held.end(), false));
  const std::uint64_t holes_each = proto::divide_up(all_holes, map.ranks.size());
  std::uint64_t dealt = 0;
  for (std::size_t cell = 0; cell < held.size(); ++cell) {
    if (!held[cell]) {
      map.ranks[dealt / holes_each].push_back(static_cast<std::int64_t>(cell));
      ++dealt;
    }
  }
  return map;
}

proto::Shape checked_shape(const std::vector<std::int64_t>& lengths) {
  if (lengths.empty() || lengths.size() > proto::limits::variable_dimensions) {
    fail(ErrorCode::invalid, "a shape has from 1 to ", proto::limits::variable_dimensions,
         " dimensions, not ", lengths.size());
  }
  if (const std::int64_t least = std::ranges::min(lengths); least < 1) {
    fail(ErrorCode::invalid, "a dimension cannot have the length ", least);
  }
  proto::Shape shape(lengths.begin(), lengths.end());
  proto::checked_product(proto::element_count(shape), sizeof(double));
  return shape;
}

std::size_t checked_rank_count(std::int64_t ranks) {
  if (ranks < 1 || ranks > static_cast<std::int64_t>(proto::limits::ranks)) {
    fail(ErrorCode::invalid, "a decomposition has from 1 to ", proto::limits::ranks, " ranks, not ", ranks);
  }
  return static_cast<std::size_t>(ranks);
}

std::int64_t checked_index(std::int64_t entry, std::int64_t base, std::uint64_t cells, std::size_t rank) {
  if (entry < base) {
    return -1;
  }
  if (static_cast<std::uint64_t>(entry - base) >= cells) {
    fail(ErrorCode::bounds, "rank ", rank, " has the index ", entry, ", but the cells are numbered from ",
         base, " to ", cells - 1 + static_cast<std::uint64_t>(base));
  }
  return entry - base;
}

}  // namespace millrace::launch
