// Brings this rank's columns to other levels. A column's results depend only on that column at that step.
#pragma once

#include <cmath>
#include <memory>

#include "clientlib/streams/levels/columns.hpp"

namespace millrace::client {

// The values of a `by` or a `thickness` field, unpacked.
struct LevelPositions {
  const double* values = nullptr;
  Markers missing;
  bool were_floats = false;

  // A NaN that does not mark a missing cell shows in all the results of its column.
  bool is_fault(std::size_t place) const { return std::isnan(values[place]) && !missing.includes_nan; }

  bool has(std::size_t place) const {
    return std::isfinite(values[place]) && values[place] != missing.first && values[place] != missing.second;
  }
};

inline bool is_missing(double value, const Markers& markers) {
  return (value == markers.first) | (value == markers.second) | (markers.includes_nan & (value != value));
}

// Floating-point exceptions must be masked during the calls.
class LevelMap {
 public:
  LevelMap() = default;
  LevelMap(const LevelMap&) = delete;
  LevelMap& operator=(const LevelMap&) = delete;
  virtual ~LevelMap() = default;

  // Finds the new levels among the model's, for all the fields of a step.
  virtual void search(const LevelPositions& by, const LevelPositions& thickness) = 0;

  // Fills every slot, with proto::gap where it is missing. A field that `is_total` holds its layers' totals.
  virtual void apply(const Sample& sample, bool is_total, std::span<double> slots) = 0;
};

// Both keep references to their arguments.
std::unique_ptr<LevelMap> make_interpolation(const Columns& columns, const proto::Levels& levels);
std::unique_ptr<LevelMap> make_remapping(const Columns& columns, const proto::Levels& levels);

}  // namespace millrace::client
