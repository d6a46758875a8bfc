// The latitudes and longitudes of a grid's cells, and the search for the cell nearest to a point.
#pragma once

#include "clientlib/streams/model_variables.hpp"
#include "proto/model/cf.hpp"

namespace millrace::client {

// This rank's part of a latitude or a longitude.
struct AngleArray {
  std::string name;
  std::vector<std::string> dimensions;
  proto::Shape shape;
  std::vector<std::int64_t> cells;  // -1 for a value that is skipped
  std::vector<double> degrees;      // NaN where it is missing
};

struct Centres {
  AngleArray latitude;
  AngleArray longitude;

  // Each runs along a dimension of its own. Otherwise both have the same dimensions, and the same cells.
  bool is_separable() const { return latitude.dimensions != longitude.dimensions; }
};

using AnglePair = std::array<const ModelVariable*, 2>;  // latitude, longitude

// The field's own among the model's `angles`. `listed` is its `coordinates`. Throws if they are not known.
AnglePair angles_of(const ModelVariable& field, const std::vector<std::string>& listed,
                    const std::vector<const ModelVariable*>& angles, const ModelVariables& model);

proto::Angle angle_of(const ModelVariable& variable, const ModelVariables& model);
double degrees_per_unit(const ModelVariable& angle);

// The others are collective.
AngleArray read_angle(detail::JobState& job, const ModelVariable& angle, const ModelVariables& model);

// All the degrees of an angle with one dimension.
std::vector<double> whole_line(detail::JobState& job, const AngleArray& angle);

struct NearestCell {
  std::uint64_t cell = 0;
  double degrees = 0;  // its distance
};

// Of several at one distance, the first is taken. Both throw if no cell has coordinates.
NearestCell nearest_on_line(const std::vector<double>& line, double degrees);
std::vector<NearestCell> nearest_cells(detail::JobState& job, const Centres& centres,
                                       const std::vector<proto::Point>& points);

}  // namespace millrace::client
