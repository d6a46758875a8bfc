// Where the columns of a grid lie in this rank's buffer.
#pragma once

#include <span>
#include <vector>

#include "clientlib/streams/model_variables.hpp"

namespace millrace::client {

// A *place* is an index into the buffer of a field on the model's levels, and a *slot* one into the buffer of
// the same field on other levels. Both buffers have the same order of dimensions, so that loops over them go
// forward together.
class Columns {
 public:
  using Place = std::uint32_t;

  // Collective. `axis` is the vertical one. Throws on every rank if any holds a part of a column.
  Columns(detail::JobState& job, const ModelGrid& grid, std::size_t axis);

  std::size_t count() const { return numbers_.size(); }
  std::size_t levels() const { return levels_; }
  std::span<const Place> places(std::size_t column) const {
    return std::span(places_).subspan(column * levels_, levels_);
  }

  bool has_levels_apart() const { return has_levels_apart_; }  // as in (lev, ncol)
  std::size_t slot(std::size_t column, std::size_t level, std::size_t new_levels) const {
    return has_levels_apart_ ? level * count() + column : column * new_levels + level;
  }

  // The global index of each slot.
  std::vector<std::int64_t> indices(std::size_t new_levels) const;

  // A buffer in which every column has these values.
  std::vector<double> spread(std::span<const double> of_levels) const;

  // 1 if the values rise from each level to the next in every column, -1 if they fall, and 0 if neither or if
  // any is missing.
  int direction(const double* values, const Markers& missing) const;

 private:
  // Neighbouring places, whose next levels are neighbours too.
  struct Stretch {
    std::size_t first = 0;
    std::size_t next = 0;
    std::size_t length = 0;
  };

  void find_stretches();

  std::size_t buffer_size_;
  std::size_t levels_;
  std::uint64_t inner_;                 // cells of the grid from one level to the next
  std::vector<std::uint64_t> numbers_;  // of the columns, in the grid without its vertical dimension
  std::vector<Place> places_;
  std::vector<Stretch> stretches_;
  bool has_levels_apart_ = false;
};

}  // namespace millrace::client
