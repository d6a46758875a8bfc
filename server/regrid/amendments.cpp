#include "server/regrid/amendments.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace millrace::server {
namespace {

using proto::Quantity;

// Of equals, the lowest class wins.
template <class Real>
double heaviest_class(std::span<const Term> terms, const Real* values, double least, double fill) {
  thread_local std::vector<std::pair<Real, double>> classes;
  classes.clear();
  double valid = 0;
  for (const Term& term : terms) {
    const Real value = values[term.column * planes_per_tile<Real>];
    if (std::isnan(value)) {
      return value;
    }
    if (value != proto::gap) {
      const auto found = std::ranges::find(classes, value, &std::pair<Real, double>::first);
      (found != classes.end() ? *found : classes.emplace_back(value, 0)).second += term.weight;
      valid += term.weight;
    }
  }
  const auto rank = [](const auto& each) { return std::pair(each.second, -each.first); };
  return valid >= least ? std::ranges::max(classes, {}, rank).first : fill;
}

// A missing source adds nothing. With `areas`, each source's amount is spread over its area.
template <class Real>
double gathered_amount(std::span<const Term> terms, const Real* values, const double* areas, double factor,
                       double least, const PlaneSource& source) {
  double sum = 0;
  double valid = 0;
  for (const Term& term : terms) {
    if (const double value = values[term.column * planes_per_tile<Real>]; value != proto::gap) {
      sum += term.weight * (value - source.zero) / (areas != nullptr ? areas[term.column] : 1);
      valid += term.weight;
    }
  }
  return valid >= least ? sum * factor + source.zero : source.fill;
}

// With negative weights, those of the valid sources can add up to nearly 0, and their mean can be anything.
template <class Real>
void keep_within_sources(const WeightedMeans<Real>& tile, std::span<const Term> terms, Real* means) {
  constexpr std::size_t lanes = planes_per_tile<Real>;
  std::array<Real, lanes> lowest;
  std::array<Real, lanes> highest;
  std::array<Real, lanes> gaps{};
  lowest.fill(std::numeric_limits<Real>::infinity());
  highest.fill(-std::numeric_limits<Real>::infinity());
  for (const Term& term : terms) {
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      const Real value = tile.values[term.column * lanes + lane];
      const bool valid = value != Real{proto::gap};
      lowest[lane] = valid & (value < lowest[lane]) ? value : lowest[lane];
      highest[lane] = valid & (value > highest[lane]) ? value : highest[lane];
      gaps[lane] += valid ? 0 : 1;
    }
  }
  for (std::size_t lane = 0; lane < tile.planes.size(); ++lane) {
    if (gaps[lane] > 0 && means[lane] != tile.planes[lane]->fill && lowest[lane] <= highest[lane]) {
      means[lane] = std::clamp(means[lane], lowest[lane], highest[lane]);
    }
  }
}

}  // namespace

template <class Real>
bool needs_amending(const WeightedMeans<Real>& tile) {
  return tile.map->gathers || tile.map->has_gains || (tile.map->has_negative_weights && tile.some_missing) ||
         std::ranges::any_of(tile.planes,
                             [](const PlaneSource* each) { return each->quantity != Quantity::mean; });
}

template <class Real>
void amend(const WeightedMeans<Real>& tile, const Row& row, Real* means) {
  const MapTraits& map = *tile.map;
  const std::span terms = tile.terms.subspan(row.first_term, row.terms);
  const RowScale scale = map.scales.empty() ? RowScale() : map.scales[row.cell];
  if (map.has_negative_weights && tile.some_missing &&
      std::ranges::any_of(terms, [](const Term& term) { return term.weight < 0; })) {
    keep_within_sources(tile, terms, means);
  }
  for (std::size_t lane = 0; lane < tile.planes.size(); ++lane) {
    const PlaneSource& source = *tile.planes[lane];
    const Real* const values = tile.values + lane;
    double result = means[lane];
    if (source.quantity == Quantity::classes) {
      result = heaviest_class(terms, values, row.least, source.fill);
    } else if (source.quantity == Quantity::total) {
      result = gathered_amount(terms, values, map.source_areas.data(), scale.overlap, row.least, source);
    } else if (map.gathers) {
      result = gathered_amount(terms, values, nullptr, scale.gain, row.least, source);
    } else if (scale.gain != 1 && result != source.fill) {
      result = (result - source.zero) * scale.gain + source.zero;
    }
    means[lane] = static_cast<Real>(result);
  }
}

template bool needs_amending(const WeightedMeans<float>&);
template bool needs_amending(const WeightedMeans<double>&);
template void amend(const WeightedMeans<float>&, const Row&, float*);
template void amend(const WeightedMeans<double>&, const Row&, double*);

}  // namespace millrace::server
