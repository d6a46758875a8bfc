// Which of a file's variables are on the source grid of a weight file, and which describe a grid.
#pragma once

#include <filesystem>

#include "clientlib/core/regridding/source_grid.hpp"

namespace millrace::launch {

struct VariableOnGrid {
  // A horizontal coordinate, or the bounds of one. It has no location.
  bool is_coordinate = false;
  bool is_listed = false;   // in some `coordinates`
  bool is_measure = false;  // in some `cell_measures`
  detail::GridLocation location;
  std::string obstacle;  // to regridding it, if it is on the source grid
};

// One for each variable. `input` has the coordinates' values, and `io` is a job of one rank. Throws if no
// variable is on the source grid.
std::vector<VariableOnGrid> locate_variables(const proto::Schema& schema, const std::filesystem::path& input,
                                             const std::filesystem::path& weights,
                                             const proto::WeightGrids& grids, Connection& io,
                                             const OpenOptions& options);

// The names that a coordinate's bounds may have, without their group.
std::vector<std::string> names_of_bounds(const proto::Variable& coordinate);

// The dimensions of a variable that are the source grid.
std::vector<proto::DimensionId> source_dimensions_of(const proto::Schema& schema, proto::VariableId id,
                                                     const detail::SourceLayout& layout);

}  // namespace millrace::launch
