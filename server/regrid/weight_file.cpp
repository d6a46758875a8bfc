#include "server/regrid/weight_file.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <iomanip>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"
#include "proto/base/spelling.hpp"
#include "proto/model/cf.hpp"
#include "proto/model/elements.hpp"

namespace millrace::server {

using namespace proto;

// What one family of programs calls the parts of a weight file.
struct WeightFile::Names {
  std::string weights, rows, columns, source_cells, destination_cells, coverage;
  std::string source_area, destination_area, source_mask;
  std::array<std::string, 2> centres;  // latitude, longitude
  std::array<std::string, 2> corners;
  std::array<std::string, 2> source_centres;
};

namespace {

constexpr std::uint64_t links_per_part = 1U << 16;
constexpr double same_degrees = 1e-5;  // some files hold coordinates that were once floats

// The angle in (-180, 180] that is equal to `degrees`.
double wrapped(double degrees) {
  return degrees - 360 * std::ceil((degrees - 180) / 360);
}

// Weight files have longitudes from 0 to 360, which jump where a grid crosses the prime meridian.
void make_monotonic(std::vector<double>& longitudes) {
  if (std::ranges::is_sorted(longitudes) || std::ranges::is_sorted(longitudes, std::greater())) {
    return;
  }
  std::vector<double> turns(longitudes.size());
  double greatest = longitudes.front();
  for (std::size_t i = 1; i < longitudes.size(); ++i) {
    turns[i] = turns[i - 1] - std::round((longitudes[i] - longitudes[i - 1]) / 360);
    greatest = std::max(greatest, longitudes[i] + 360 * turns[i]);
  }
  for (std::size_t i = 0; i < longitudes.size(); ++i) {
    longitudes[i] += 360 * (turns[i] - (greatest >= 360 ? 1 : 0));
  }
}

std::uint32_t checked_index(double index, std::uint64_t cells, const std::string& name, std::uint64_t link) {
  if (!(index >= 1 && index <= static_cast<double>(cells))) {
    fail(ErrorCode::bad_file, name, "[", link, "] is ", std::setprecision(15), index,
         ", but its grid has the cells 1 to ", cells);
  }
  return static_cast<std::uint32_t>(index) - 1;
}

}  // namespace

WeightFile::WeightFile(const AggregatorGroup& group, const Schema& schema, ReadPart read)
    : group_(group), schema_(schema), read_(std::move(read)) {
  static const Names esmf{.weights = "S",
                          .rows = "row",
                          .columns = "col",
                          .source_cells = "n_a",
                          .destination_cells = "n_b",
                          .coverage = "frac_b",
                          .source_area = "area_a",
                          .destination_area = "area_b",
                          .source_mask = "mask_a",
                          .centres = {"yc_b", "xc_b"},
                          .corners = {"yv_b", "xv_b"},
                          .source_centres = {"yc_a", "xc_a"}};
  static const Names scrip{.weights = "remap_matrix",
                           .rows = "dst_address",
                           .columns = "src_address",
                           .source_cells = "src_grid_size",
                           .destination_cells = "dst_grid_size",
                           .coverage = "dst_grid_frac",
                           .source_area = "src_grid_area",
                           .destination_area = "dst_grid_area",
                           .source_mask = "src_grid_imask",
                           .centres = {"dst_grid_center_lat", "dst_grid_center_lon"},
                           .corners = {"dst_grid_corner_lat", "dst_grid_corner_lon"},
                           .source_centres = {"src_grid_center_lat", "src_grid_center_lon"}};
  for (const Names* names : {&esmf, &scrip}) {
    names_ = schema.find_variable(names->weights) && schema.find_variable(names->rows) ? names : names_;
  }
  if (names_ == nullptr) {
    fail(ErrorCode::bad_file,
         "it is of no known kind: it has neither ESMF's S, row and col, nor SCRIP's remap_matrix, "
         "src_address and dst_address");
  }
  if (element_count(schema.shape(*schema.find_variable(names_->weights))) == 0) {
    fail(ErrorCode::bad_file, "it has no weights; its two grids may not overlap");
  }
  const Shape matrix = schema.shape(variable(names_->weights));
  sizes_.links = matrix.empty() ? 0 : matrix.front();
  weights_per_link_ = matrix.size() == 2 ? matrix.back() : 1;
  if (sizes_.links == 0 || matrix.size() > 2 || schema.shape(variable(names_->rows)) != Shape{sizes_.links} ||
      schema.shape(variable(names_->columns)) != Shape{sizes_.links}) {
    fail(ErrorCode::bad_file, names_->weights, ", ", names_->rows, " and ", names_->columns,
         " are not lists of one length above 0");
  }
  read_method();
  sizes_.source = grid_shape("src_grid_dims", length_of(names_->source_cells));
  sizes_.destination = grid_shape("dst_grid_dims", length_of(names_->destination_cells));
  rows_per_part_ = divide_up(element_count(sizes_.destination), group.size());
}

VariableId WeightFile::variable(const std::string& name) const {
  const std::optional<VariableId> id = schema_.find_variable(name);
  if (!id || !schema_[*id].unsupported.empty() || !convertible(schema_[*id].type, Type::float64) ||
      schema_.has_records(*id)) {
    fail(ErrorCode::bad_file, "it has no variable '", name, "' of numbers with a fixed size");
  }
  return *id;
}

std::uint64_t WeightFile::length_of(const std::string& dimension) const {
  const std::optional<DimensionId> id = schema_.find_dimension(dimension);
  if (!id) {
    fail(ErrorCode::bad_file, "it lacks the dimension '", dimension,
         "'; it must describe both grids, so make it without --weight_only");
  }
  if (schema_[*id].length == 0 || schema_[*id].length > limits::regridded_cells) {
    fail(ErrorCode::bad_file, "its dimension '", dimension, "' does not have a length from 1 to ",
         limits::regridded_cells);
  }
  return schema_[*id].length;
}

// SCRIP stores three weights for each link of any conservative map, of which the first is the first-order
// one.
void WeightFile::read_method() {
  const std::vector<Attribute>& attributes = schema_[GroupId::root].attributes;
  const std::string method = text_of(attributes, "map_method");
  const Attribute* order = find_attribute(attributes, "remap_order");
  const bool second_order = order != nullptr && order->type == Type::int32 &&
                            order->bytes.size() == sizeof(std::int32_t) &&
                            number_in(order->type, order->bytes) > 1;
  if (lowered(method).starts_with("largest") ||
      (weights_per_link_ != 1 && (weights_per_link_ != 3 || second_order))) {
    fail(ErrorCode::unsupported, "its method '", method, "', with ", weights_per_link_,
         " weights for each link, is not a weighted sum of source cells");
  }
  for (const char* word : {"bilin", "cubic", "patch", "nearest", "distance"}) {
    interpolates_ = interpolates_ || lowered(method).find(word) != std::string::npos;
  }
}

std::string WeightFile::normalization() const {
  return lowered(text_of(schema_[GroupId::root].attributes, "normalization"));
}

// Whether the file has a variable of this name with one number for each cell of the grid.
bool WeightFile::is_list(const std::string& name, const Shape& grid) const {
  return schema_.find_variable(name) && schema_.shape(variable(name)) == Shape{element_count(grid)};
}

std::vector<double> WeightFile::read_list(const std::string& name, const Shape& grid) const {
  return is_list(name, grid) ? read_(variable(name), divide_up(element_count(grid), group_.size()), 0)
                             : std::vector<double>();
}

std::vector<double> WeightFile::destination_fractions() const {
  return read_list(names_->coverage, sizes_.destination);
}

std::vector<double> WeightFile::destination_areas() const {
  return read_list(names_->destination_area, sizes_.destination);
}

std::vector<double> WeightFile::source_areas() const {
  return read_list(names_->source_area, sizes_.source);
}

// Exactly one aggregator has each value, and the others have 0 in its place.
std::vector<double> WeightFile::sum_of_parts(std::vector<double> values) const {
  std::vector<std::uint64_t> bits(values.size());
  std::ranges::transform(values, bits.begin(),
                         [](double value) { return std::bit_cast<std::uint64_t>(value); });
  group_.sum(bits);
  std::ranges::transform(bits, values.begin(),
                         [](std::uint64_t value) { return std::bit_cast<double>(value); });
  return values;
}

// The file lists a grid's dimensions fastest first.
Shape WeightFile::grid_shape(const std::string& dims, std::uint64_t cells) const {
  if (!schema_.find_variable(dims) || schema_.shape(variable(dims)) != Shape{2}) {
    return {cells};
  }
  std::vector<double> lengths = read_(variable(dims), 2, 0);
  lengths.resize(2);
  lengths = sum_of_parts(lengths);
  if (!(lengths[0] >= 1 && lengths[0] == std::floor(lengths[0]) && lengths[1] == std::floor(lengths[1])) ||
      lengths[0] * lengths[1] != static_cast<double>(cells)) {
    fail(ErrorCode::bad_file, dims, " is ", lengths[0], " by ", lengths[1], ", but that grid has ", cells,
         " cells");
  }
  return {static_cast<std::uint64_t>(lengths[1]), static_cast<std::uint64_t>(lengths[0])};
}

bool WeightFile::is_in_radians(const std::string& name) const {
  return lowered(text_of(schema_[variable(name)].attributes, "units")).starts_with("rad");
}

// This aggregator's part of a variable that has `per_cell` angles for each destination cell.
std::vector<double> WeightFile::read_degrees(const std::string& name, std::uint64_t per_cell) const {
  std::vector<double> angles = read_(variable(name), rows_per_part_ * per_cell, 0);
  if (is_in_radians(name)) {
    std::ranges::transform(angles, angles.begin(), degrees_of);
  }
  return angles;
}

// The latitudes (axis 0) of the middle column, or the longitudes (axis 1) of the middle row. Clears
// `rectangular` if another column or row differs from that one.
std::vector<double> WeightFile::read_axis(const std::string& name, std::size_t axis,
                                          bool& rectangular) const {
  const Shape& shape = sizes_.destination;
  const std::vector<double> centres = read_degrees(name, 1);
  const auto indices_of = [&](std::size_t i) {
    const std::uint64_t cell = group_.rank() * rows_per_part_ + i;
    return std::array{cell / shape[1], cell % shape[1]};
  };
  std::vector<double> values(shape[axis]);
  for (std::size_t i = 0; i < centres.size(); ++i) {
    if (indices_of(i)[1 - axis] == shape[1 - axis] / 2) {
      values[indices_of(i)[axis]] = centres[i];
    }
  }
  values = sum_of_parts(values);
  if (axis == 1) {
    make_monotonic(values);
  }
  std::uint64_t differing = 0;
  for (std::size_t i = 0; i < centres.size(); ++i) {
    differing += std::abs(wrapped(centres[i] - values[indices_of(i)[axis]])) <= same_degrees ? 0 : 1;
  }
  group_.sum({&differing, 1});
  rectangular = rectangular && differing == 0;
  return values;
}

// The least and the greatest corner of each cell of the middle column or row, in the direction of the axis.
std::vector<double> WeightFile::read_bounds(const std::string& name, std::size_t axis,
                                            const std::vector<double>& centres) const {
  const Shape& shape = sizes_.destination;
  const std::uint64_t per_cell = schema_.shape(variable(name)).back();
  std::vector<double> corners = read_degrees(name, per_cell);
  const bool descending = centres.size() > 1 && wrapped(centres[1] - centres[0]) < 0;
  std::vector<double> bounds(2 * centres.size());
  for (std::size_t i = 0; i < corners.size() / per_cell; ++i) {
    const std::uint64_t cell = group_.rank() * rows_per_part_ + i;
    const std::array indices{cell / shape[1], cell % shape[1]};
    if (indices[1 - axis] != shape[1 - axis] / 2) {
      continue;
    }
    const std::span own = std::span(corners).subspan(i * per_cell, per_cell);
    for (double& corner : own) {
      corner -= 360 * std::round((corner - centres[indices[axis]]) / 360);
    }
    const auto [least, greatest] = std::ranges::minmax(own);
    bounds[2 * indices[axis]] = descending ? greatest : least;
    bounds[2 * indices[axis] + 1] = descending ? least : greatest;
  }
  return sum_of_parts(bounds);
}

// For a grid that was given without corners, ESMF defines the variables and writes nothing to them.
bool WeightFile::has_written_corners(std::uint64_t per_cell) const {
  const std::vector<double> corners = read_(variable(names_->corners[0]), rows_per_part_ * per_cell, 0);
  std::uint64_t found = 0;
  for (std::size_t i = 0; i < corners.size() && found == 0; ++i) {
    found = i % per_cell > 0 && std::abs(corners[i] - corners[i - 1]) > 0 ? 1 : 0;
  }
  return group_.any(found > 0);
}

void WeightFile::describe_source(WeightGrids& grids) const {
  const auto is_of_source = [&](const std::string& name) { return is_list(name, sizes_.source); };
  if (std::ranges::all_of(names_->source_centres, is_of_source)) {
    for (const std::string& name : names_->source_centres) {
      grids.source_centres.push_back({.source = name, .radians = is_in_radians(name)});
    }
  }
  grids.source_mask = is_of_source(names_->source_mask) ? names_->source_mask : "";
  const std::string method = lowered(text_of(schema_[GroupId::root].attributes, "map_method"));
  grids.conservative = (method.empty() || method.find("conserv") != std::string::npos) &&
                       is_of_source(names_->source_area) &&
                       is_list(names_->destination_area, sizes_.destination);
}

WeightGrids WeightFile::grids() const {
  WeightGrids grids = sizes_;
  describe_source(grids);
  const std::uint64_t cells = element_count(grids.destination);
  grids.rectangular = grids.destination.size() == 2;
  for (std::size_t axis = 0; axis < 2; ++axis) {
    const std::string& name = names_->centres[axis];
    if (schema_.shape(variable(name)) != Shape{cells}) {
      fail(ErrorCode::bad_file, name, " does not have one value for each of the ", cells,
           " destination cells");
    }
    grids.variables.push_back(
        {.name = axis == 0 ? "lat" : "lon", .source = name, .radians = is_in_radians(name)});
    if (grids.rectangular) {
      grids.variables[axis].degrees = read_axis(name, axis, grids.rectangular);
    }
  }
  const auto shape_of = [&](const std::string& name) {
    return schema_.find_variable(name) ? schema_.shape(variable(name)) : Shape();
  };
  const Shape corners = shape_of(names_->corners[0]);
  if (corners.size() != 2 || corners.front() != cells || corners.back() < 2 || corners.back() > 256 ||
      shape_of(names_->corners[1]) != corners || !has_written_corners(corners.back())) {
    return grids;
  }
  grids.corners = grids.rectangular ? 2 : corners.back();
  for (std::size_t axis = 0; axis < 2; ++axis) {
    const std::string& name = names_->corners[axis];
    grids.variables.push_back({.name = grids.variables[axis].name + "_bnds",
                               .degrees = grids.rectangular
                                              ? read_bounds(name, axis, grids.variables[axis].degrees)
                                              : std::vector<double>(),
                               .source = name,
                               .radians = is_in_radians(name)});
  }
  return grids;
}

void WeightFile::for_each_part_of_links(const Visit& visit) const {
  const std::uint64_t part = std::min(links_per_part, divide_up(sizes_.links, group_.size()));
  const std::uint64_t source_cells = element_count(sizes_.source);
  const std::uint64_t destination_cells = element_count(sizes_.destination);
  for (std::uint64_t round = 0; round < divide_up(sizes_.links, part * group_.size()); ++round) {
    const std::vector<double> rows = read_(variable(names_->rows), part, round);
    const std::vector<double> columns = read_(variable(names_->columns), part, round);
    const std::vector<double> weights = read_(variable(names_->weights), part * weights_per_link_, round);
    const std::uint64_t first = (round * group_.size() + group_.rank()) * part;
    std::vector<Link> links(rows.size());
    group_.together([&] {
      for (std::size_t i = 0; i < links.size(); ++i) {
        links[i] = {.row = checked_index(rows[i], destination_cells, names_->rows, first + i),
                    .column = checked_index(columns[i], source_cells, names_->columns, first + i),
                    .weight = weights[i * weights_per_link_]};
        if (!std::isfinite(links[i].weight)) {
          fail(ErrorCode::bad_file, names_->weights, "[", first + i, "] is not a finite number");
        }
      }
    });
    visit(std::move(links));
  }
}

}  // namespace millrace::server
