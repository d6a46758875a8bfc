// What regridding makes of a file's schema, for `copy --regrid` and `plan --regrid`.
#pragma once

#include <filesystem>
#include <map>

#include "clientlib/core/regridding/regridding.hpp"
#include "launch/supervise/service.hpp"

namespace millrace::launch {

struct RegridRequest {
  std::filesystem::path input;  // that has the coordinates' values; may be empty if there are none
  std::filesystem::path weights;
  std::optional<double> missing_value;  // of every regridded variable, beside what its attributes say
};

struct RegriddedSchema {
  proto::WeightGrids grids;
  proto::Schema input;   // the original, with only the variables that the output has
  proto::Schema output;  // those variables, after the destination's coordinates

  std::map<std::string, detail::SourceLayout> layouts;  // of the regridded variables
  wire::LoadWeights load;                               // but for its path and `min_area`

  std::vector<std::string> source_dimensions;
  std::vector<std::string> replaced;  // the variables that described the source grid
  // Those that stay as they are on another grid, which has the source grid's size or one of its dimensions.
  std::vector<std::string> passed_over;
};

// Compares the weight file's source grid with the input's coordinates, in a job of its own. Throws if no
// variable is on its source grid. Variables that describe that grid are replaced. Others that can be neither
// regridded nor kept are described in `left_out`.
RegriddedSchema regrid_schema(const proto::Schema& original, const RegridRequest& request, Service& service,
                              std::vector<std::string>& left_out);

}  // namespace millrace::launch
