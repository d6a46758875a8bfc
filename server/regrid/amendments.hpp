// The results of regridding that are not plain weighted means. They are put right after the means are taken,
// so that the loops for ordinary fields do not know of them.
#pragma once

#include "server/regrid/weighted_sums.hpp"

namespace millrace::server {

// Of one destination cell.
struct RowScale {
  double gain = 1;     // the sum that its weights are meant to have
  double overlap = 0;  // the area that it shares with its source cells
};

// What sets a map apart from one that takes means with positive weights.
struct MapTraits {
  bool gathers = false;  // see RowSummaries
  bool has_gains = false;
  bool has_negative_weights = false;
  std::vector<RowScale> scales;      // by Row::cell; empty without gains and totals
  std::vector<double> source_areas;  // by Term::column; empty without totals
};

template <class Real>
bool needs_amending(const WeightedMeans<Real>& tile);

// `means` has the row's result for each plane of the tile.
template <class Real>
void amend(const WeightedMeans<Real>& tile, const Row& row, Real* means);

}  // namespace millrace::server
