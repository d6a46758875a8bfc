#include "proto/model/regridding.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "proto/model/cf.hpp"

namespace millrace::proto {

std::vector<std::string> WeightGrids::destination_dimensions() const {
  if (destination.size() == 1) {
    return {"ncol"};
  }
  return {rectangular ? "lat" : "y", rectangular ? "lon" : "x"};
}

std::vector<Cut> WeightGrids::whole_destination() const {
  std::vector<Cut> cuts;
  for (const std::string& name : destination_dimensions()) {
    cuts.push_back(Cut::whole(name, destination[cuts.size()]));
  }
  return cuts;
}

// The rounding gives back a grid's round numbers, such as 0.5, which radians cannot hold.
double degrees_of(double radians) {
  return std::round(radians * (180 / std::numbers::pi) * 1e10) / 1e10;
}

// A source of one dimension never matches two, since levels times columns are often the size of a finer grid.
std::optional<Range> find_source_axes(const Shape& shape, const Shape& source) {
  for (const Shape& wanted : {source, Shape{element_count(source)}}) {
    if (const auto found = std::ranges::find_end(shape, wanted); !found.empty()) {
      const auto first = static_cast<std::uint64_t>(found.begin() - shape.begin());
      return Range{.begin = first, .end = first + wanted.size()};
    }
  }
  return std::nullopt;
}

std::vector<DimensionId> define_destination(Schema& schema, const WeightGrids& grids, const Subset& stored) {
  const bool has_axes = grids.rectangular && stored.dimensions().size() == 2;
  std::vector<DimensionId> dimensions;
  for (const std::string& name : stored.dimensions()) {
    dimensions.push_back(require_dimension(schema, name, stored.shape()[dimensions.size()]));
  }
  for (const GridVariable& each : grids.variables) {
    const bool is_latitude = each.name.starts_with("lat");
    Variable variable{.name = each.name, .type = Type::float64, .dimensions = dimensions};
    if (has_axes) {
      variable.dimensions = {dimensions[is_latitude ? 0 : 1]};
    }
    if (each.name.ends_with("_bnds")) {
      std::string name = grids.rectangular ? "nbnd" : "ncorners";
      if (const auto taken = schema.find_dimension(name); taken && schema[*taken].length != grids.corners) {
        name += std::to_string(grids.corners);
      }
      variable.dimensions.push_back(require_dimension(schema, name, grids.corners));
    } else {
      variable.attributes = {text_attribute("standard_name", is_latitude ? "latitude" : "longitude"),
                             text_attribute("units", is_latitude ? "degrees_north" : "degrees_east")};
      if (has_axes) {
        variable.attributes.push_back(text_attribute("axis", is_latitude ? "Y" : "X"));
      }
      if (grids.corners > 0) {
        variable.attributes.push_back(text_attribute("bounds", each.name + "_bnds"));
      }
    }
    schema.apply(variable);
  }
  return dimensions;
}

void refer_to_destination(Variable& variable, const WeightGrids& grids,
                          const std::vector<std::string>& dropped) {
  std::string coordinates = grids.rectangular ? "" : "lat lon";
  for (const std::string& name : names_in(variable.attributes, "coordinates")) {
    if (name != "lat" && name != "lon" && std::ranges::count(dropped, name) == 0) {
      coordinates += (coordinates.empty() ? "" : " ") + name;
    }
  }
  std::erase_if(variable.attributes, [](const Attribute& attribute) {
    const std::string& name = attribute.name;
    return name == "coordinates" || name == "cell_measures" || name == "grid_mapping" ||
           name.starts_with("CDI_grid") || name.starts_with("_Quantize") || name.starts_with("quantization");
  });
  drop_ranges(variable.attributes);
  if (!coordinates.empty()) {
    variable.attributes.push_back(text_attribute("coordinates", coordinates));
  }
}

}  // namespace millrace::proto
