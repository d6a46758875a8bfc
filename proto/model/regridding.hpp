// The two grids of a weight file, as ranks and tools need to know them. Only aggregators see the weights.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proto/base/range.hpp"
#include "proto/model/schema.hpp"
#include "proto/model/subset.hpp"

namespace millrace::proto {

// One of the destination's coordinates, or their bounds.
struct GridVariable {
  std::string name;             // in the output: lat, lon, lat_bnds or lon_bnds
  std::vector<double> degrees;  // its values, if the destination is rectangular
  std::string source;           // otherwise the variable of the weight file that has them
  bool radians = false;         // as `source` has them
};

struct WeightGrids {
  std::uint64_t links = 0;  // the number of weights
  Shape source;             // one or two dimensions, slowest first
  Shape destination;
  bool rectangular = false;   // the destination is (lat, lon)
  std::uint64_t corners = 0;  // the length of the bounds' last dimension, or 0 if there are no bounds
  std::vector<GridVariable> variables;
  std::vector<GridVariable> source_centres;  // latitude and longitude, without `degrees`; or none
  std::string source_mask;                   // the variable that is 0 at unused source cells, if there is one
  bool conservative = false;                 // by its method, and it has the areas of both grids' cells

  std::vector<std::string> destination_dimensions() const;  // (lat, lon), (y, x) or (ncol)
  std::vector<Cut> whole_destination() const;
};

double degrees_of(double radians);

// The global attribute that names the weight file, as in the files of ncremap.
constexpr std::string_view weight_file_attribute = "map_file";

// The one or two neighbouring dimensions of an array that are the source grid, if it has them.
std::optional<Range> find_source_axes(const Shape& shape, const Shape& source);

// Adds the destination's dimensions and its coordinates, as far as they are stored. Returns the dimensions.
std::vector<DimensionId> define_destination(Schema& schema, const WeightGrids& grids, const Subset& stored);

// Rewrites the attributes of a regridded variable that refer to the source grid. `dropped` names the
// variables that described that grid.
void refer_to_destination(Variable& variable, const WeightGrids& grids,
                          const std::vector<std::string>& dropped);

}  // namespace millrace::proto
