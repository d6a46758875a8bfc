#include "clientlib/core/regridding/source_centres.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "clientlib/core/internal.hpp"
#include "clientlib/core/states.hpp"

namespace millrace::detail {
namespace {

using proto::Angle;
using Compared = Comparison::Result;

constexpr double radians_per_degree = std::numbers::pi / 180;

// Programs disagree a little on where a cell's centre is. A staggered grid is half a cell away.
constexpr double tolerance_in_cells = 0.3;
constexpr double single_precision_degrees = 1e-4;
constexpr std::uint64_t cells_measured = 1024;

// Collective, for small numbers. The server tells all ranks how many elements the fullest rank of a
// decomposition has.
std::uint64_t greatest_of_ranks(const std::shared_ptr<JobState>& job, std::uint64_t own,
                                std::uint64_t limit) {
  if (job->settings.size == 1) {
    return own;
  }
  std::vector<std::int64_t> indices(own);
  std::iota(indices.begin(), indices.end(), 0);
  Decomposition counted = derived_decomposition(job, {limit}, indices);
  const std::uint64_t greatest = Internal::state_of(counted).await_maxima().elements;
  counted.free();
  return greatest;
}

// In degrees of a great circle.
double eastward_distance(double from, double to, double latitude) {
  return std::abs(std::remainder(to - from, 360)) * std::abs(std::cos(latitude * radians_per_degree));
}

double median_of(std::vector<double> values, double if_none) {
  std::ranges::sort(values);
  return values.empty() ? if_none : values[values.size() / 2];
}

}  // namespace

void SourceCentres::with_file(const std::function<void()>& work) {
  if (all_.empty()) {
    file_ = open_file(job_, path_, {});
  }
  if (file_ && job_->settings.size == 1) {
    all_ = read([](const Variable& variable) { return variable.get<double>(); });
  }
  if (tolerance_ == 0) {
    measure_cells();
  }
  work();
  if (file_) {
    std::exchange(file_, std::nullopt)->close();
  }
}

// Models give the cells that they leave out a fill value, (0, 0) or (-1, -1) for a centre.
SourceCentres::Centres SourceCentres::read(
    const std::function<std::vector<double>(const Variable&)>& values_of) const {
  const auto degrees = [&](const proto::GridVariable& variable) {
    std::vector<double> angles = values_of(file_->variable(variable.source));
    for (double& angle : angles) {
      angle /= variable.radians ? radians_per_degree : 1;
    }
    return angles;
  };
  const std::vector<double> latitudes = degrees(grids_.source_centres.front());
  const std::vector<double> longitudes = degrees(grids_.source_centres.back());
  const std::vector<double> mask =
      grids_.source_mask.empty() ? std::vector<double>() : values_of(file_->variable(grids_.source_mask));
  Centres centres(latitudes.size());
  for (std::size_t i = 0; i < centres.size(); ++i) {
    const bool is_dummy = latitudes[i] == longitudes[i] && (latitudes[i] == 0 || latitudes[i] == -1);
    if (!is_dummy && is_possible(Angle::latitude, latitudes[i]) &&
        is_possible(Angle::longitude, longitudes[i])) {
      centres[i] = {.latitude = static_cast<float>(latitudes[i]),
                    .longitude = static_cast<float>(longitudes[i]),
                    .is_real = true,
                    .is_used = mask.empty() || mask[i] != 0};
    }
  }
  return centres;
}

SourceCentres::Centres SourceCentres::centres_at(const std::vector<std::uint32_t>& cells) const {
  Centres centres(cells.size());
  if (!all_.empty()) {
    std::ranges::transform(cells, centres.begin(), [&](std::uint32_t cell) { return all_[cell]; });
    return centres;
  }
  std::vector<std::int64_t> distinct(cells.begin(), cells.end());
  std::ranges::sort(distinct);
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  Decomposition part = derived_decomposition(job_, {proto::element_count(grids_.source)}, distinct);
  const Centres found = read([&](const Variable& variable) {
    std::vector<double> values(distinct.size());
    variable.read(part, values);
    return values;
  });
  part.free();
  std::ranges::transform(cells, centres.begin(), [&](std::int64_t cell) {
    return found[static_cast<std::size_t>(std::ranges::lower_bound(distinct, cell) - distinct.begin())];
  });
  return centres;
}

SourceCentres::Centres SourceCentres::sample(std::uint64_t first, std::uint64_t count,
                                             std::uint64_t stride) const {
  if (all_.empty()) {
    return read([&](const Variable& variable) {
      return variable.get_all<double>({.start = {first}, .count = {count}, .stride = {stride}});
    });
  }
  Centres centres;
  for (std::uint64_t i = 0; i < count; ++i) {
    centres.push_back(all_[first + i * stride]);
  }
  return centres;
}

// A cell's size is the usual distance to the next cell and to the next row. A list of cells may be in any
// order, so for it the size is at most that of an even grid between the same latitudes and longitudes.
void SourceCentres::measure_cells() {
  const std::uint64_t cells = proto::element_count(grids_.source);
  const bool has_rows = grids_.source.size() == 2 && grids_.source.front() > 1 && grids_.source.back() > 1;
  const std::uint64_t row = has_rows ? grids_.source.back() : 1;
  tolerance_ = single_precision_degrees;
  if (cells == 1) {
    return;
  }
  std::uint64_t stride = proto::divide_up(cells, cells_measured);
  while (std::gcd(stride, cells) != 1) {
    ++stride;
  }
  const std::uint64_t count = proto::divide_up(cells - row, stride);
  const Centres own = sample(0, count, stride);
  const auto distance_to = [&](const Centres& others) {
    std::vector<double> distances;
    std::size_t slanting = 0;
    for (std::size_t i = 0; i < own.size(); ++i) {
      const double north = std::abs(others[i].latitude - own[i].latitude);
      const double east = eastward_distance(own[i].longitude, others[i].longitude, own[i].latitude);
      if (own[i].is_real && others[i].is_real && north + east > single_precision_degrees) {
        distances.push_back(std::hypot(north, east));
        const bool ends_row = i * stride % row == row - 1;
        slanting += !ends_row && std::min(north, east) > 0.02 * distances.back() ? 1 : 0;
      }
    }
    turned_ = turned_ || (has_rows && slanting > count / 50);
    return median_of(std::move(distances), 180);
  };
  double size = distance_to(sample(1, count, stride));
  if (has_rows) {
    size = std::min(size, distance_to(sample(row, count, stride)));
  } else if (const auto first = std::ranges::find(own, true, &Centre::is_real); first != own.end()) {
    std::vector<double> norths;
    std::vector<double> easts;
    for (const Centre& centre : own) {
      const Centre& real = centre.is_real ? centre : *first;
      norths.push_back(std::sin(real.latitude * radians_per_degree) / radians_per_degree);
      easts.push_back(std::remainder(real.longitude - first->longitude, 360));
    }
    const double area = (std::ranges::max(norths) - std::ranges::min(norths)) *
                        (std::ranges::max(easts) - std::ranges::min(easts));
    size = area > 0 ? std::min(size, std::sqrt(area / static_cast<double>(cells))) : size;
  }
  tolerance_ = std::max(tolerance_, tolerance_in_cells * size);
}

// A cell at a pole has its centre there for some programs, and halfway to its edge for others.
bool SourceCentres::is_near(Angle angle, double degrees, const Centre& centre) const {
  if (angle == Angle::longitude) {
    return std::abs(degrees - centre.longitude) <= tolerance_ ||
           eastward_distance(degrees, centre.longitude, centre.latitude) <= tolerance_;
  }
  const bool at_pole = std::max<double>(std::abs(degrees), std::abs(centre.latitude)) > 90 - tolerance_;
  return std::abs(degrees - centre.latitude) <= (at_pole ? 3 : 1) * tolerance_;
}

Comparison SourceCentres::compare_in(const CellOrder& order,
                                     const std::vector<CellAngles>& coordinates) const {
  Comparison own{.order = order};
  for (const CellAngles& coordinate : coordinates) {
    std::vector<std::uint32_t> cells = coordinate.cells;
    for (std::uint32_t& cell : cells) {
      cell = static_cast<std::uint32_t>(order.source_cell(cell));
    }
    const Centres centres = centres_at(cells);
    for (std::size_t i = 0; i < cells.size() && own.result != Compared::different; ++i) {
      if (!centres[i].is_used) {
        continue;
      }
      own.result = Compared::same;
      if (!is_near(coordinate.angle, coordinate.degrees[i], centres[i])) {
        own.result = Compared::different;
        own.example =
            proto::concat("at cell ", cells[i], ", '", coordinate.name, "' is ", coordinate.degrees[i],
                          " degrees and the weights have ",
                          coordinate.angle == Angle::latitude ? centres[i].latitude : centres[i].longitude);
      }
    }
  }
  own.result = static_cast<Compared>(greatest_of_ranks(job_, static_cast<std::uint64_t>(own.result), 2));
  return own;
}

// Each rank looks for one of its longitudes in the row that the order puts it in.
std::uint64_t SourceCentres::find_shift(const CellOrder& order, const CellAngles& longitudes) const {
  const std::size_t probe = longitudes.cells.size() / 2;
  const std::uint64_t cell = longitudes.cells.empty() ? 0 : order.source_cell(longitudes.cells[probe]);
  std::vector<std::uint32_t> row(longitudes.cells.empty() ? 0 : order.columns);
  for (std::size_t shift = 0; shift < row.size(); ++shift) {
    row[shift] = static_cast<std::uint32_t>(cell - cell % row.size() + (cell + shift) % row.size());
  }
  const Centres centres = centres_at(row);
  const auto distance = [&](const Centre& centre) {
    return eastward_distance(centre.longitude, longitudes.degrees[probe], 0);
  };
  const auto nearest = std::ranges::min_element(centres, {}, distance);
  const bool found = nearest != centres.end() && distance(*nearest) <= tolerance_;
  return greatest_of_ranks(job_, found ? static_cast<std::uint64_t>(nearest - centres.begin()) : 0,
                           order.columns);
}

Comparison SourceCentres::try_other_orders(const std::vector<CellAngles>& coordinates,
                                           const proto::Shape& plane) const {
  for (unsigned changes = 0; changes < 8; ++changes) {
    const bool transposed = (changes & 4U) != 0;
    CellOrder order{.rows = transposed ? plane.back() : plane.front(),
                    .columns = transposed ? plane.front() : plane.back(),
                    .transposed = transposed,
                    .rows_reversed = (changes & 1U) != 0,
                    .columns_reversed = (changes & 2U) != 0};
    Comparison comparison = changes == 0 ? Comparison() : compare_in(order, coordinates);
    if (comparison.result != Compared::same && coordinates.back().angle == Angle::longitude) {
      order.shift = find_shift(order, coordinates.back());
      comparison = order.shift == 0 ? comparison : compare_in(order, coordinates);
    }
    if (comparison.result == Compared::same) {
      return comparison;
    }
  }
  return {};
}

Comparison SourceCentres::compare(const std::vector<CellAngles>& coordinates, const proto::Shape& plane) {
  Comparison comparison;
  if (grids_.source_centres.empty()) {
    return comparison;
  }
  with_file([&] {
    comparison = compare_in({}, coordinates);
    if (comparison.result == Compared::different && plane.size() == 2) {
      const Comparison other = try_other_orders(coordinates, plane);
      comparison = other.result == Compared::same ? other : comparison;
    }
  });
  return comparison;
}

bool SourceCentres::is_turned() {
  if (tolerance_ == 0 && !grids_.source_centres.empty()) {
    with_file([] {});
  }
  return turned_;
}

}  // namespace millrace::detail
