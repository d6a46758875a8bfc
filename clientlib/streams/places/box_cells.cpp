#include "clientlib/streams/places/box_cells.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "clientlib/core/states.hpp"

namespace millrace::client {
namespace {

// A coordinate in single precision may miss a round number by this much.
constexpr double edge_tolerance = 2e-5;

// The indices that any rank has, in order.
proto::Shape pooled_indices(detail::JobState& job, const proto::Shape& own) {
  proto::Pooled words;
  for (const std::uint64_t index : own) {
    words[index / 64] |= std::uint64_t{1} << (index % 64);
  }
  proto::Shape all;
  for (const auto& [word, bits] : job.pool(words, true)) {
    for (std::uint64_t rest = bits; rest != 0; rest &= rest - 1) {
      all.push_back(word * 64 + std::countr_zero(rest));
    }
  }
  return all;
}

// Of cells of a grid of two dimensions.
proto::Shape indices_along(std::size_t axis, const proto::Shape& shape, proto::Shape cells) {
  for (std::uint64_t& cell : cells) {
    cell = axis == 0 ? cell / shape[1] : cell % shape[1];
  }
  return cells;
}

double widest_step(const std::vector<double>& line) {
  double widest = edge_tolerance;
  for (std::size_t i = 1; i < line.size(); ++i) {
    widest = std::fmax(widest, std::abs(std::remainder(line[i] - line[i - 1], 360)));
  }
  return widest;
}

}  // namespace

void pick_cells(Picks& picks, const std::string& stored_as, const std::vector<std::string>& dimensions,
                const proto::Shape& shape, proto::Shape cells) {
  for (std::size_t d = shape.size(); d-- > 0;) {
    proto::Shape indices;
    for (std::uint64_t& cell : cells) {
      indices.push_back(cell % shape[d]);
      cell /= shape[d];
    }
    picks.emplace(dimensions[d], proto::Cut::picking(stored_as, shape[d], std::move(indices)));
  }
}

double turns_towards(const proto::GeographicBox& box, double longitude) {
  const double least = (box.west + box.east) / 2 - 180 - edge_tolerance;
  return box.limits_longitude ? -360 * std::floor((longitude - least) / 360) : 0;
}

bool BoxCells::holds_latitude(double degrees) const {
  return degrees >= box_.south - edge_tolerance && degrees <= box_.north + edge_tolerance;
}

bool BoxCells::holds_longitude(double degrees) const {
  const double near = degrees + turns_towards(box_, degrees);
  return !box_.limits_longitude || (near >= box_.west - edge_tolerance && near <= box_.east + edge_tolerance);
}

void BoxCells::mark(const std::vector<std::string>& dimensions, const proto::Shape& shape, Kind kind,
                    const proto::Shape& indices, const std::string& grid) {
  if (indices.empty()) {
    proto::fail(ErrorCode::invalid, "the box holds no cell of ", grid);
  }
  Marks& marks = marks_[dimensions];
  marks.kind = std::max(marks.kind, kind);
  marks.shape = shape;
  marks.indices.insert(indices.begin(), indices.end());
}

void BoxCells::add_line(detail::JobState& job, const AngleArray& angle, bool is_longitude) {
  const std::vector<double> line = whole_line(job, angle);
  const auto [first, last] =
      is_longitude ? std::pair(box_.west, box_.east) : std::pair(box_.south, box_.north);
  proto::Shape indices;
  for (std::size_t i = 0; first != last && i < line.size(); ++i) {
    if (!std::isnan(line[i]) && (is_longitude ? holds_longitude(line[i]) : holds_latitude(line[i]))) {
      indices.push_back(i);
    }
  }
  if (const NearestCell nearest = nearest_on_line(line, first);
      first == last && nearest.degrees <= widest_step(line)) {
    indices.push_back(nearest.cell);
  }
  mark(angle.dimensions, angle.shape, Kind::list, indices, "'" + angle.name + "'");
  if (is_longitude && box_.limits_longitude) {
    marks_.at(angle.dimensions).longitudes = line;
  }
}

void BoxCells::add_cells(detail::JobState& job, const Centres& centres) {
  const AngleArray& grid = centres.latitude;
  const std::string name = proto::concat("'", grid.name, "' and '", centres.longitude.name, "'");
  proto::Shape own;
  for (std::size_t i = 0; i < grid.cells.size(); ++i) {
    if (holds_latitude(grid.degrees[i]) && holds_longitude(centres.longitude.degrees[i])) {
      own.push_back(grid.cells[i]);
    }
  }
  if (grid.shape.size() != 2) {
    mark(grid.dimensions, grid.shape, Kind::list, pooled_indices(job, own), name);
    return;
  }
  for (const std::size_t axis : {0, 1}) {
    mark({grid.dimensions[axis]}, {grid.shape[axis]}, Kind::stretch,
         pooled_indices(job, indices_along(axis, grid.shape, own)), name);
  }
}

// Takes the cells nearest to points along the section, twice as close together as a global grid's cells.
void BoxCells::add_section(detail::JobState& job, const Centres& centres) {
  const AngleArray& grid = centres.latitude;
  const double spacing = 360 / static_cast<double>(std::ranges::max(grid.shape));
  const double north = box_.north - box_.south;
  const double east = box_.east - box_.west;
  const auto steps = static_cast<int>(std::clamp(2 * (north + east) / spacing, 64.0, 16384.0));
  std::vector<proto::Point> points;
  for (int i = 0; i <= steps; ++i) {
    points.push_back({.latitude = box_.south + north * i / steps, .longitude = box_.west + east * i / steps});
  }
  proto::Shape cells;
  for (const NearestCell& nearest : nearest_cells(job, centres, points)) {
    if (nearest.degrees <= 2 * spacing) {
      cells.push_back(nearest.cell);
    }
  }
  for (const std::size_t axis : {0, 1}) {
    mark({grid.dimensions[axis]}, {grid.shape[axis]}, Kind::stretch, indices_along(axis, grid.shape, cells),
         proto::concat("'", grid.name, "' and '", centres.longitude.name, "'"));
  }
}

void BoxCells::add(detail::JobState& job, const Centres& centres) {
  if (centres.is_separable()) {
    add_line(job, centres.latitude, false);
    add_line(job, centres.longitude, true);
  } else if (centres.latitude.shape.size() == 2 && (box_.south == box_.north || box_.west == box_.east)) {
    add_section(job, centres);
  } else {
    add_cells(job, centres);
  }
}

proto::Shape BoxCells::kept(const Marks& marks) const {
  proto::Shape indices(marks.indices.begin(), marks.indices.end());
  if (marks.kind == Kind::stretch) {
    indices.resize(indices.back() - indices.front() + 1);
    std::iota(indices.begin(), indices.end(), *marks.indices.begin());
  }
  if (!marks.longitudes.empty()) {
    const auto longitude = [&](std::uint64_t index) {
      return marks.longitudes[index] + turns_towards(box_, marks.longitudes[index]);
    };
    std::ranges::stable_sort(indices, {}, longitude);
    const auto repeated = std::ranges::unique(indices, {}, longitude);  // as a cyclic column is
    indices.erase(repeated.begin(), repeated.end());
  }
  return indices;
}

Picks BoxCells::picks() const {
  Picks picks;
  for (const auto& [dimensions, marks] : marks_) {
    pick_cells(picks, dimensions.size() == 1 ? dimensions.front() : "cell", dimensions, marks.shape,
               kept(marks));
  }
  return picks;
}

}  // namespace millrace::client
