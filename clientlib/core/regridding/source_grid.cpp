#include "clientlib/core/regridding/source_grid.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "clientlib/core/regridding/regridding.hpp"
#include "clientlib/core/states.hpp"
#include "proto/base/masked_exceptions.hpp"
#include "proto/base/spelling.hpp"
#include "proto/model/missing.hpp"
#include "proto/model/names.hpp"

namespace millrace::detail {
namespace {

using proto::Angle;
using proto::element_count;
using proto::Range;
using proto::Shape;
using proto::text_of;

// Neighbouring dimensions of a field.
struct DimensionRun {
  DimensionRun(const GridArray& field, Range axes)
      : names(std::span(field.dimensions).subspan(axes.begin + (field.has_records ? 1 : 0), axes.size())),
        lengths(std::span(field.shape).subspan(axes.begin + (field.has_records ? 1 : 0), axes.size())) {}

  std::span<const std::string> names;
  std::span<const std::uint64_t> lengths;
};

bool has_dimension(const GridArray* array, const std::string& dimension) {
  return array != nullptr && std::ranges::count(array->dimensions, dimension) > 0;
}

bool lies_along(const GridArray* array, const DimensionRun& run) {
  return std::ranges::any_of(run.names, [&](const std::string& name) { return has_dimension(array, name); });
}

bool has_only_dimensions_of(const GridArray& array, const GridArray& field) {
  return std::ranges::all_of(array.dimensions,
                             [&](const std::string& name) { return has_dimension(&field, name); });
}

// The runs with that many cells, the longest first.
std::vector<Range> runs_of_size(const GridArray& field, std::uint64_t cells) {
  const std::size_t dimensions = field.shape.size() - (field.has_records ? 1 : 0);
  std::vector<Range> runs;
  for (std::size_t length = dimensions; length > 0; --length) {
    for (std::size_t end = dimensions; end >= length; --end) {
      const Range axes{.begin = end - length, .end = end};
      if (element_count(DimensionRun(field, axes).lengths) == cells) {
        runs.push_back(axes);
      }
    }
  }
  return runs;
}

// Whether a dimension's name is like "lat", "nlat", "Ydim" or "grid_y", for the `word` "lat" and the `letter`
// "y".
bool is_named_like(const std::string& dimension, std::string_view word, std::string_view letter) {
  const std::string name = proto::lowered(proto::leaf_of(dimension));
  return name.find(word) != std::string::npos || name.starts_with(letter) ||
         name.starts_with(proto::concat("n", letter)) ||
         name.find(proto::concat("_", letter)) != std::string::npos;
}

// Levels times columns are often the size of a finer grid. So several dimensions are taken for a list of
// cells only if they are named like rows and columns, which may follow the six faces of a cube.
std::optional<Range> axes_by_size(const GridArray& field, const Shape& source) {
  const auto are_named = [](const std::string& rows, const std::string& columns) {
    return is_named_like(rows, "lat", "y") && is_named_like(columns, "lon", "x");
  };
  const Shape record(field.shape.begin() + (field.has_records ? 1 : 0), field.shape.end());
  if (const std::optional<Range> axes = proto::find_source_axes(record, source)) {
    const DimensionRun run(field, *axes);
    const bool may_be_transposed =
        axes->size() == 2 && source.front() == source.back() && are_named(run.names[1], run.names[0]);
    return may_be_transposed ? std::nullopt : axes;
  }
  for (const Range axes : runs_of_size(field, element_count(source))) {
    const DimensionRun run(field, axes);
    if (((axes.size() == 2 && source.size() == 1) || (axes.size() == 3 && run.lengths.front() == 6)) &&
        are_named(run.names[axes.size() - 2], run.names.back())) {
      return axes;
    }
  }
  return std::nullopt;
}

// The run whose cells a latitude and a longitude tell apart. A dimension of length 1, such as a single time,
// belongs to it only as an axis of the grid.
std::optional<Range> axes_spanned(const GridArray& field, const GridArray& latitude,
                                  const GridArray& longitude, const Shape& source) {
  for (const Range axes : runs_of_size(field, element_count(source))) {
    const DimensionRun run(field, axes);
    bool spanned = lies_along(&latitude, run) && lies_along(&longitude, run);
    for (std::size_t d = 0; d < axes.size(); ++d) {
      const int users = (has_dimension(&latitude, run.names[d]) ? 1 : 0) +
                        (has_dimension(&longitude, run.names[d]) ? 1 : 0);
      const bool counts = run.lengths[d] > 1 || users == 1 || std::ranges::equal(run.lengths, source);
      spanned = spanned && users > 0 && counts;
    }
    if (spanned) {
      return axes;
    }
  }
  return std::nullopt;
}

// The distance between neighbours along the dimension `name`, or 0 if the array lacks it.
std::uint64_t stride_along(const std::string& name, std::span<const std::string> names,
                           std::span<const std::uint64_t> lengths) {
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? 0 : element_count(lengths.subspan(found - names.begin() + 1));
}

// The sum of each of an element's indices times the stride that is given for that dimension.
std::uint64_t offset_of(std::uint64_t element, std::span<const std::uint64_t> lengths, const Shape& strides) {
  std::uint64_t offset = 0;
  for (std::size_t d = lengths.size() - 1; d > 0; --d) {
    offset += element % lengths[d] * strides[d];
    element /= lengths[d];
  }
  return offset + element * strides.front();
}

// Calls `visit(cell, number)` for this rank's share of a coordinate. A part of one that lacks some of the
// run's dimensions is placed in their middle. A whole one that has others, such as time, is taken at their
// start and at their end.
template <class Visit>
void for_each_located_cell(const GridArray& coordinate, const DimensionRun& run, Range block, Visit visit) {
  const GridArray::Values values = coordinate.read();
  Shape in_run;
  std::uint64_t last = 0;
  for (const std::string& name : coordinate.dimensions) {
    const std::uint64_t length = values.shape[in_run.size()];
    in_run.push_back(stride_along(name, run.names, run.lengths));
    last += in_run.back() > 0 ? 0 : (length - 1) * stride_along(name, coordinate.dimensions, values.shape);
  }
  Shape in_coordinate;
  std::uint64_t middle = 0;
  for (const std::string& name : run.names) {
    const std::uint64_t length = run.lengths[in_coordinate.size()];
    in_coordinate.push_back(stride_along(name, coordinate.dimensions, values.shape));
    middle += in_coordinate.back() > 0 ? 0 : length / 2 * stride_along(name, run.names, run.lengths);
  }
  if (values.indices) {
    for (std::size_t i = 0; i < values.numbers.size(); ++i) {
      if (const std::int64_t index = (*values.indices)[i]; index >= 0) {
        visit(middle + offset_of(static_cast<std::uint64_t>(index), values.shape, in_run), values.numbers[i]);
      }
    }
    return;
  }
  for (std::uint64_t cell = block.begin; cell < block.end && !values.numbers.empty(); ++cell) {
    const std::uint64_t offset = offset_of(cell, run.lengths, in_coordinate);
    visit(cell, values.numbers[offset]);
    if (last > 0) {
      visit(cell, values.numbers[last + offset]);
    }
  }
}

bool lacks_units(const GridArray* coordinate) {
  return coordinate != nullptr && text_of(coordinate->attributes, "units").empty();
}

// Leaves out what is missing, and the 0 or -1 that models store for the cells that they do not compute.
CellAngles angles_of(const GridArray& coordinate, Angle angle, const DimensionRun& run, Range block,
                     bool assume_radians) {
  const bool in_radians = lacks_units(&coordinate)
                              ? assume_radians
                              : proto::lowered(text_of(coordinate.attributes, "units")).starts_with("rad");
  const auto missing = proto::MissingValues::of(coordinate.type, coordinate.attributes);
  const auto packing = proto::Packing::of(coordinate.attributes);
  const bool may_have_dummies = element_count(coordinate.shape) >= element_count(run.lengths);
  CellAngles angles{.name = coordinate.name, .angle = angle};
  for_each_located_cell(coordinate, run, block, [&](std::uint64_t cell, double number) {
    const double degrees =
        (number * packing.scale + packing.offset) * (in_radians ? 180 / std::numbers::pi : 1);
    if (!missing.contains(number) && is_possible(angle, degrees) &&
        !(may_have_dummies && (number == 0 || number == -1))) {
      angles.cells.push_back(static_cast<std::uint32_t>(cell));
      angles.degrees.push_back(static_cast<float>(degrees));
    }
  });
  return angles;
}

// The true latitudes or longitudes of this rank's block of a grid with a rotated pole.
GridArray::Values unrotate(const GridArray& rows, const GridArray& columns, double pole_latitude,
                           double pole_longitude, Angle wanted, Range block) {
  constexpr double radian = std::numbers::pi / 180;
  const GridArray::Values y = rows.read();
  const GridArray::Values x = columns.read();
  GridArray::Values values{.shape = {rows.shape.front(), columns.shape.front()}};
  values.indices.emplace();
  const double sine = std::sin(pole_latitude * radian);
  const double cosine = std::cos(pole_latitude * radian);
  for (std::uint64_t cell = block.begin; cell < block.end && !y.indices && !x.indices; ++cell) {
    const double latitude = y.numbers[cell / x.numbers.size()] * radian;
    const double longitude = x.numbers[cell % x.numbers.size()] * radian;
    const double up = std::sin(latitude);
    const double ahead = std::cos(latitude) * std::cos(longitude);
    const double aside = std::cos(latitude) * std::sin(longitude);
    values.indices->push_back(static_cast<std::int64_t>(cell));
    values.numbers.push_back(wanted == Angle::latitude
                                 ? std::asin(sine * up + cosine * ahead) / radian
                                 : pole_longitude + std::atan2(-aside, cosine * up - sine * ahead) / radian);
  }
  return values;
}

}  // namespace

bool SourceGrid::helps_to_locate(std::string_view name, const std::vector<proto::Attribute>& attributes,
                                 bool is_listed, bool is_constant) {
  return (proto::angle_of(name, attributes, is_listed) != Angle::none &&
          proto::is_horizontal_coordinate(name, attributes, is_listed, is_constant)) ||
         text_of(attributes, "standard_name").starts_with("grid_l") ||
         text_of(attributes, "grid_mapping_name") == "rotated_latitude_longitude";
}

std::optional<SourceGrid::AnglePair> SourceGrid::unrotated(const GridArray& field,
                                                           const std::vector<const GridArray*>& known) {
  const GridArray* pole = nullptr;
  const GridArray* rows = nullptr;
  const GridArray* columns = nullptr;
  const std::string mapping = text_of(field.attributes, "grid_mapping");
  for (const GridArray* each : known) {
    const bool is_axis = each->dimensions.size() == 1 && has_only_dimensions_of(*each, field);
    const std::string standard_name = is_axis ? text_of(each->attributes, "standard_name") : "";
    pole = proto::leaf_of(each->name) == mapping ? each : pole;
    rows = standard_name == "grid_latitude" ? each : rows;
    columns = standard_name == "grid_longitude" ? each : columns;
  }
  if (pole == nullptr || rows == nullptr || columns == nullptr || rows->dimensions == columns->dimensions) {
    return std::nullopt;
  }
  const std::vector<double> latitude = proto::numbers_of(pole->attributes, "grid_north_pole_latitude");
  const std::vector<double> longitude = proto::numbers_of(pole->attributes, "grid_north_pole_longitude");
  const std::vector<double> turn = proto::numbers_of(pole->attributes, "north_pole_grid_longitude");
  if (latitude.size() != 1 || longitude.size() != 1 || (!turn.empty() && turn.front() != 0)) {
    return std::nullopt;
  }
  const auto array = [&](const GridArray& named, Angle angle) {
    const Shape shape{rows->shape.front(), columns->shape.front()};
    return GridArray{.name = proto::concat(named.name, ", by ", pole->name),
                     .dimensions = {rows->dimensions.front(), columns->dimensions.front()},
                     .shape = shape,
                     .attributes = {proto::text_attribute("units", "degrees")},
                     .read = [=, block = own_block(*job_, element_count(shape))] {
                       return unrotate(*rows, *columns, latitude.front(), longitude.front(), angle, block);
                     }};
  };
  std::array<GridArray, 2>& arrays =
      unrotated_[proto::concat(pole->name, " ", rows->name, " ", columns->name)];
  arrays = {array(*rows, Angle::latitude), array(*columns, Angle::longitude)};
  return AnglePair{&arrays.front(), &arrays.back()};
}

std::vector<SourceGrid::AnglePair> SourceGrid::pairs_of(const GridArray& field,
                                                        const std::vector<const GridArray*>& known) {
  const std::vector<std::string> listed = proto::names_in(field.attributes, "coordinates");
  const auto is_listed = [&](const GridArray* each) {
    return std::ranges::count(listed, proto::leaf_of(each->name)) > 0;
  };
  const auto all_of_angle = [&](Angle angle) {
    std::vector<const GridArray*> found;
    std::ranges::copy_if(known, std::back_inserter(found), [&](const GridArray* each) {
      return element_count(each->shape) > 0 && !each->shape.empty() && has_only_dimensions_of(*each, field) &&
             proto::angle_of(each->name, each->attributes, true) == angle;
    });
    if (std::ranges::any_of(found, is_listed)) {
      std::erase_if(found, std::not_fn(is_listed));
    }
    found.resize(std::max<std::size_t>(found.size(), 1));
    return found;
  };
  std::vector<AnglePair> pairs;
  const std::vector<const GridArray*> longitudes = all_of_angle(Angle::longitude);
  for (const GridArray* latitude : all_of_angle(Angle::latitude)) {
    for (const GridArray* longitude : longitudes) {
      if (latitude != nullptr || longitude != nullptr) {
        pairs.push_back({latitude, longitude});
      } else if (const std::optional<AnglePair> pair = unrotated(field, known)) {
        pairs.push_back(*pair);
      }
    }
  }
  return pairs;
}

// Angles without units may be radians, as those of MPAS are.
const Comparison& SourceGrid::compare(const GridArray& field, Range axes, const AnglePair& pair) {
  const DimensionRun run(field, axes);
  std::vector<std::string> key(run.names.begin(), run.names.end());
  for (const GridArray* coordinate : pair) {
    key.push_back(coordinate != nullptr ? coordinate->name : "");
  }
  if (comparisons_.contains(key)) {
    return comparisons_.at(key);
  }
  const auto compare_as = [&](bool assume_radians) {
    const Range block = own_block(*job_, element_count(run.lengths));
    std::vector<CellAngles> angles;
    for (std::size_t i = 0; i < pair.size(); ++i) {
      if (pair[i] != nullptr) {
        angles.push_back(
            angles_of(*pair[i], i == 0 ? Angle::latitude : Angle::longitude, run, block, assume_radians));
      }
    }
    return centres_.compare(angles,
                            axes.size() == 1 ? grids_.source : Shape(run.lengths.begin(), run.lengths.end()));
  };
  Comparison comparison = compare_as(false);
  if (comparison.result == Comparison::Result::different && std::ranges::any_of(pair, lacks_units)) {
    const Comparison in_radians = compare_as(true);
    comparison = in_radians.result == Comparison::Result::same ? in_radians : comparison;
  }
  return comparisons_.emplace(key, comparison).first->second;
}

GridLocation SourceGrid::locate(const GridArray& field, const std::vector<const GridArray*>& known) {
  const proto::MaskedExceptions masked;
  const std::optional<Range> by_size = axes_by_size(field, grids_.source);
  std::optional<Range> unchecked;
  std::optional<GridLocation> elsewhere;
  for (const AnglePair& pair : pairs_of(field, known)) {
    const bool has_both = pair.front() != nullptr && pair.back() != nullptr;
    const bool bears_on_size = by_size && std::ranges::any_of(pair, [&](const GridArray* each) {
                                 return lies_along(each, DimensionRun(field, *by_size));
                               });
    const std::optional<Range> axes = has_both
                                          ? axes_spanned(field, *pair.front(), *pair.back(), grids_.source)
                                      : bears_on_size ? by_size
                                                      : std::nullopt;
    GridLocation location;
    if (has_both) {
      location.coordinates = {pair.front()->name, pair.back()->name};
    }
    if (!axes) {
      location.difference = bears_on_size ? "its latitudes and longitudes lie along other dimensions" : "";
      elsewhere = has_both && !elsewhere && (bears_on_size || !by_size) ? location : elsewhere;
      continue;
    }
    const Comparison& comparison = compare(field, *axes, pair);
    if (comparison.result == Comparison::Result::same) {
      location.layout = {.axes = *axes, .order = comparison.order};
      return location;
    }
    if (comparison.result == Comparison::Result::nothing_to_compare) {
      unchecked = axes;
    } else if (!elsewhere || elsewhere->difference.empty()) {
      location.difference = proto::concat(
          "its coordinates are not those of the weights' source cells, even if it is flipped, transposed or "
          "shifted",
          comparison.example.empty() ? "" : ": ", comparison.example);
      elsewhere = location;
    }
  }
  if (elsewhere && !(unchecked && elsewhere->difference.empty())) {
    return *elsewhere;
  }
  const std::optional<Range> axes = unchecked ? unchecked : by_size;
  return {.layout = axes ? std::optional(SourceLayout{.axes = *axes}) : std::nullopt};
}

std::string SourceGrid::obstacle(const GridArray& field, const SourceLayout& layout) {
  const proto::MaskedExceptions masked;
  const bool is_total = proto::quantity_of(field.attributes) == proto::Quantity::total;
  if (is_total && !grids_.conservative) {
    return "it holds totals (area: sum), which only conservative weights with their cells' areas can keep";
  }
  for (const std::string& dimension : DimensionRun(field, layout.axes).names) {
    if (!is_total && proto::cell_method(field.attributes, proto::leaf_of(dimension)) == "sum") {
      return "it holds sums along '" + dimension + "', which are neither means nor totals over cells";
    }
  }
  const std::string standard_name = "_" + text_of(field.attributes, "standard_name") + "_";
  const auto says = [&](std::string_view words) { return standard_name.find(words) != std::string::npos; };
  if (says("_from_direction_") || says("_to_direction_")) {
    return "it holds directions, and the mean of 359 and 1 degrees is not 180";
  }
  if ((says("_x_") || says("_y_") || says("_grid_eastward_") || says("_grid_northward_")) &&
      centres_.is_turned()) {
    return "it is a vector's component along the source grid, whose axes do not point east and north";
  }
  return "";
}

}  // namespace millrace::detail
