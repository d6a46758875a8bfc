#include "clientlib/streams/levels/columns.hpp"

#include <algorithm>
#include <unordered_map>

#include "clientlib/core/internal.hpp"
#include "clientlib/core/states.hpp"

namespace millrace::client {
namespace {

constexpr Columns::Place no_place = UINT32_MAX;

}  // namespace

Columns::Columns(detail::JobState& job, const ModelGrid& grid, std::size_t axis)
    : buffer_size_(grid.decomposition.local_size()),
      levels_(grid.shape[axis]),
      inner_(proto::element_count(std::span(grid.shape).subspan(axis + 1))) {
  const detail::DecompositionState& map = detail::Internal::state_of(grid.decomposition);
  const std::vector<std::int64_t> cells = indices_of(map.segments, map.shares, map.local_size);
  const auto number_of = [&](std::uint64_t cell) { return cell / inner_ / levels_ * inner_ + cell % inner_; };
  std::unordered_map<std::uint64_t, std::size_t> columns;
  for (const std::int64_t cell : cells) {
    if (cell >= 0 && columns.try_emplace(number_of(cell), numbers_.size()).second) {
      numbers_.push_back(number_of(cell));
    }
  }
  bool is_whole = count() * levels_ <= cells.size() && cells.size() < no_place;
  places_.assign(is_whole ? count() * levels_ : 0, no_place);
  for (std::size_t place = 0; is_whole && place < cells.size(); ++place) {
    if (const auto cell = static_cast<std::uint64_t>(cells[place]); cells[place] >= 0) {
      places_[columns.at(number_of(cell)) * levels_ + cell / inner_ % levels_] = static_cast<Place>(place);
    }
  }
  is_whole = is_whole && std::ranges::count(places_, no_place) == 0;
  const proto::Pooled split = job.pool(is_whole ? proto::Pooled() : proto::Pooled{{0, job.settings.rank}});
  if (!split.empty()) {
    proto::fail(ErrorCode::invalid, "rank ", split.at(0), " holds only a part of a column along '",
                grid.dimensions[axis],
                "', but levels need each column whole on one rank, with any cells under the ground");
  }
  has_levels_apart_ =
      count() > 0 && levels_ > 1 && places_[1] != places_[0] + 1 && places_[0] != places_[1] + 1;
  find_stretches();
}

void Columns::find_stretches() {
  std::vector<Place> next(buffer_size_, no_place);
  for (std::size_t i = 0; i < places_.size(); ++i) {
    next[places_[i]] = (i + 1) % levels_ == 0 ? no_place : places_[i + 1];
  }
  for (std::size_t place = 0; place < next.size(); ++place) {
    if (next[place] == no_place) {
      continue;
    }
    if (place == 0 || next[place - 1] == no_place || next[place - 1] + 1 != next[place]) {
      stretches_.push_back({.first = place, .next = next[place]});
    }
    ++stretches_.back().length;
  }
}

std::vector<std::int64_t> Columns::indices(std::size_t new_levels) const {
  std::vector<std::int64_t> cells(count() * new_levels);
  for (std::size_t column = 0; column < count(); ++column) {
    const std::uint64_t number = numbers_[column];
    for (std::size_t level = 0; level < new_levels; ++level) {
      cells[slot(column, level, new_levels)] =
          static_cast<std::int64_t>((number / inner_ * new_levels + level) * inner_ + number % inner_);
    }
  }
  return cells;
}

std::vector<double> Columns::spread(std::span<const double> of_levels) const {
  std::vector<double> values(buffer_size_);
  for (std::size_t i = 0; i < places_.size(); ++i) {
    values[places_[i]] = of_levels[i % levels_];
  }
  return values;
}

// The inner loop has no branch and keeps its result in a double, so that the compiler makes vectors of it.
int Columns::direction(const double* values, const Markers& missing) const {
  if (stretches_.empty()) {
    return 0;
  }
  const bool rises = values[stretches_.front().first] < values[stretches_.front().next];
  const double marker = missing.first;
  const double other = missing.second;
  for (const Stretch& stretch : stretches_) {
    const double* const less = values + (rises ? stretch.first : stretch.next);
    const double* const more = values + (rises ? stretch.next : stretch.first);
    double is_wrong = 0;
    for (std::size_t i = 0; i < stretch.length; ++i) {
      const bool is_right = (less[i] < more[i]) & (less[i] != marker) & (less[i] != other) &
                            (more[i] != marker) & (more[i] != other);
      is_wrong = is_right ? is_wrong : 1;
    }
    if (is_wrong != 0) {
      return 0;
    }
  }
  return rises ? 1 : -1;
}

}  // namespace millrace::client
