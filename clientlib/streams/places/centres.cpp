#include "clientlib/streams/places/centres.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "clientlib/core/internal.hpp"
#include "clientlib/core/regridding/regridding.hpp"
#include "clientlib/core/states.hpp"
#include "proto/base/spelling.hpp"

namespace millrace::client {
namespace {

constexpr double degrees_per_radian = 180 / std::numbers::pi;
constexpr double unknown_angle = std::numeric_limits<double>::quiet_NaN();

// Those that the field lists come first. True coordinates of two dimensions come before nominal ones of one.
const ModelVariable* choose_angle(const ModelVariable& field, const std::vector<std::string>& listed,
                                  std::vector<const ModelVariable*> candidates, std::string_view role) {
  const auto is_unlisted = [&](const ModelVariable* each) {
    return std::ranges::count(listed, each->name) == 0;
  };
  if (std::ranges::all_of(candidates, is_unlisted)) {
    candidates = own_coordinates(field, std::move(candidates));
  } else {
    std::erase_if(candidates, is_unlisted);
  }
  if (candidates.empty()) {
    proto::fail(ErrorCode::not_found, "field '", field.name, "' has no ", role,
                " among the model's coordinates and static fields; put it in a stream without a place");
  }
  const auto rank_of = [](const ModelVariable* each) { return each->dimensions.size(); };
  const std::size_t most = rank_of(std::ranges::max(candidates, {}, rank_of));
  std::erase_if(candidates, [&](const ModelVariable* each) { return rank_of(each) < most; });
  if (candidates.size() > 1) {
    proto::fail(ErrorCode::invalid, "the ", role, " of field '", field.name, "' could be '",
                proto::joined(candidates, "' or '", &ModelVariable::name),
                "'; name its own, as in attrs = { coordinates = \"lat lon\" }");
  }
  return candidates.front();
}

using Direction = std::array<double, 3>;

Direction direction_of(double latitude, double longitude) {
  const double north = latitude / degrees_per_radian;
  const double east = longitude / degrees_per_radian;
  return {std::cos(north) * std::cos(east), std::cos(north) * std::sin(east), std::sin(north)};
}

[[noreturn]] void refuse_grid_without_centres() {
  proto::fail(ErrorCode::invalid, "no cell of the grid has a latitude and a longitude");
}

}  // namespace

proto::Angle angle_of(const ModelVariable& variable, const ModelVariables& model) {
  return !variable.values || variable.dimensions.empty() || model.is_bounds(variable.name)
             ? proto::Angle::none
             : proto::angle_of(variable.name, variable.attributes, model.is_listed(variable.name));
}

AnglePair angles_of(const ModelVariable& field, const std::vector<std::string>& listed,
                    const std::vector<const ModelVariable*>& angles, const ModelVariables& model) {
  std::array<std::vector<const ModelVariable*>, 2> candidates;
  for (const ModelVariable* each : angles) {
    if (std::ranges::all_of(each->dimensions,
                            [&](auto& name) { return std::ranges::count(field.dimensions, name) > 0; })) {
      candidates.at(angle_of(*each, model) == proto::Angle::latitude ? 0 : 1).push_back(each);
    }
  }
  const ModelVariable& latitude = *choose_angle(field, listed, candidates[0], "latitude");
  const ModelVariable& longitude = *choose_angle(field, listed, candidates[1], "longitude");
  const auto map_of = [](const ModelVariable& each) {
    return each.grid != nullptr ? &detail::Internal::state_of(each.grid->decomposition) : nullptr;
  };
  if (latitude.dimensions == longitude.dimensions
          ? map_of(latitude) != map_of(longitude)
          : latitude.dimensions.size() + longitude.dimensions.size() > 2) {
    proto::fail(ErrorCode::invalid, "the coordinates '", latitude.name, "' and '", longitude.name,
                "' of field '", field.name, "' must be on one grid, or each along a dimension of its own");
  }
  return {&latitude, &longitude};
}

double degrees_per_unit(const ModelVariable& angle) {
  return proto::lowered(proto::text_of(angle.attributes, "units")).starts_with("rad") ? degrees_per_radian
                                                                                      : 1;
}

// Of a coordinate, which every rank has whole, each takes a block.
AngleArray read_angle(detail::JobState& job, const ModelVariable& angle, const ModelVariables& model) {
  AngleArray array{.name = angle.name,
                   .dimensions = angle.dimensions,
                   .shape = model.shape_of(angle),
                   .cells = cells_of(angle),
                   .degrees = as_doubles(angle.stored_values())};
  const auto missing = proto::MissingValues::of(angle.values->type(), angle.attributes_with_fill());
  const proto::Angle kind = angle_of(angle, model);
  const double factor = degrees_per_unit(angle);
  const proto::Range own = angle.grid != nullptr ? proto::Range{.begin = 0, .end = array.cells.size()}
                                                 : detail::own_block(job, array.cells.size());
  proto::Pooled shows_degrees;
  for (std::size_t i = 0; i < array.cells.size(); ++i) {
    const double degrees = (array.degrees[i] * angle.packing.scale + angle.packing.offset) * factor;
    const bool is_known = i >= own.begin && i < own.end && array.cells[i] >= 0 &&
                          !missing.contains(array.degrees[i]) && proto::is_possible(kind, degrees);
    array.degrees[i] = is_known ? degrees : unknown_angle;
    if (std::abs(array.degrees[i]) > (kind == proto::Angle::latitude ? 1.571 : 6.284)) {
      shows_degrees[0] = 1;
    }
  }
  if (proto::text_of(angle.attributes, "units").empty() && job.pool(shows_degrees).empty()) {
    proto::fail(ErrorCode::invalid, "'", angle.name, "' has no units, and could be in degrees or in radians");
  }
  return array;
}

std::vector<double> whole_line(detail::JobState& job, const AngleArray& angle) {
  proto::Pooled own;
  for (std::size_t i = 0; i < angle.cells.size(); ++i) {
    if (!std::isnan(angle.degrees[i])) {
      own[angle.cells[i]] = std::bit_cast<std::uint64_t>(angle.degrees[i]);
    }
  }
  std::vector<double> line(angle.shape.front(), unknown_angle);
  for (const auto& [cell, bits] : job.pool(own)) {
    line.at(cell) = std::bit_cast<double>(bits);
  }
  return line;
}

NearestCell nearest_on_line(const std::vector<double>& line, double degrees) {
  NearestCell nearest{.degrees = HUGE_VAL};
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (const double distance = std::abs(std::remainder(line[i] - degrees, 360));
        distance < nearest.degrees) {
      nearest = {.cell = i, .degrees = distance};
    }
  }
  if (nearest.degrees == HUGE_VAL) {
    refuse_grid_without_centres();
  }
  return nearest;
}

// The pool keeps the greatest number, so distances and cells are pooled with their bits inverted.
std::vector<NearestCell> nearest_cells(detail::JobState& job, const Centres& centres,
                                       const std::vector<proto::Point>& points) {
  std::vector<std::pair<std::uint64_t, Direction>> own;
  for (std::size_t i = 0; i < centres.latitude.cells.size(); ++i) {
    if (!std::isnan(centres.latitude.degrees[i] + centres.longitude.degrees[i])) {
      own.emplace_back(centres.latitude.cells[i],
                       direction_of(centres.latitude.degrees[i], centres.longitude.degrees[i]));
    }
  }
  std::ranges::sort(own);
  proto::Pooled squares;
  proto::Pooled cells;
  for (std::size_t i = 0; i < points.size() && !own.empty(); ++i) {
    const auto [x, y, z] = direction_of(points[i].latitude, points[i].longitude);
    double least = HUGE_VAL;
    std::uint64_t nearest = 0;
    for (const auto& [cell, at] : own) {
      const double square = (at[0] - x) * (at[0] - x) + (at[1] - y) * (at[1] - y) + (at[2] - z) * (at[2] - z);
      nearest = square < least ? cell : nearest;
      least = std::min(least, square);
    }
    squares[i] = ~std::bit_cast<std::uint64_t>(least);
    cells[i] = ~nearest;
  }
  const proto::Pooled least = job.pool(squares);
  if (least.empty()) {
    refuse_grid_without_centres();
  }
  std::erase_if(cells, [&](const auto& each) { return squares.at(each.first) != least.at(each.first); });
  std::vector<NearestCell> nearest;
  for (const auto& [point, cell] : job.pool(cells)) {
    const double chord = std::sqrt(std::bit_cast<double>(~least.at(point)));
    nearest.push_back(
        {.cell = ~cell, .degrees = 2 * std::asin(std::min(1.0, chord / 2)) * degrees_per_radian});
  }
  return nearest;
}

}  // namespace millrace::client
