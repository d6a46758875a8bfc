// What regridding makes of a file's schema, for `copy --regrid` and `plan --regrid`.
#pragma once

#include <filesystem>
#include <map>

#include "launch/supervise/service.hpp"
#include "proto/model/regridding.hpp"

namespace millrace::launch {

struct RegriddedSchema {
  proto::WeightGrids grids;
  proto::Schema input;   // the original, with only the variables that the output has
  proto::Schema output;  // those variables, after the destination's coordinates

  // For each regridded variable, the dimensions of its record that are the source grid.
  std::map<std::string, proto::Range> axes;

  std::vector<std::string> source_dimensions;
  std::vector<std::string> replaced;  // the variables that described the source grid
  std::vector<std::string>
      passed_over;  // those that stay as they are, on other dimensions of the source grid's size
};

// Reads the weight file's grids in a job of its own. Throws if no variable is on its source grid. Variables
// that describe that grid are replaced. Others that can be neither regridded nor kept are described in
// `left_out`.
RegriddedSchema regrid_schema(const proto::Schema& original, const std::filesystem::path& weights,
                              Service& service, std::vector<std::string>& left_out);

}  // namespace millrace::launch
