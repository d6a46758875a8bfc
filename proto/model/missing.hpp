// Which of a variable's values are missing, and how the others are packed. Streams, regridding and rounding
// all go by this.
#pragma once

#include <limits>
#include <vector>

#include "proto/model/schema.hpp"

namespace millrace::proto {

// Stands for a missing value in the library's own buffers, where NaN is a value like any other. A float holds
// it exactly.
constexpr double gap = -0x1.fedcbap127;

// The numbers of an attribute. Empty if it is absent or holds text.
std::vector<double> numbers_of(const std::vector<Attribute>& attributes, std::string_view name);

// CF's packing: a stored number stands for number * scale + offset.
struct Packing {
  double scale = 1;
  double offset = 0;

  static Packing of(const std::vector<Attribute>& attributes);

  bool packs() const { return scale != 1 || offset != 0; }
};

struct MissingValues {
  std::vector<double> markers;  // the fill value first; none is NaN
  double least = -std::numeric_limits<double>::infinity();
  double most = std::numeric_limits<double>::infinity();
  bool includes_nan = true;

  // For values of `type`, before any unpacking. These are missing:
  // - the _FillValue and each missing_value, in single or in double precision;
  // - without a _FillValue, netCDF's default, except for bytes;
  // - what lies outside valid_range, or valid_min and valid_max;
  // - NaN, unless the attributes give only other markers.
  static MissingValues of(Type type, const std::vector<Attribute>& attributes);

  // Does nothing if the type cannot hold the marker.
  void add_marker(Type type, double marker);

  bool has_range() const;

  bool contains(double value) const {
    bool found = (value < least) | (value > most) | (includes_nan & (value != value));
    for (const double marker : markers) {
      found |= value == marker;
    }
    return found;
  }
};

}  // namespace millrace::proto
