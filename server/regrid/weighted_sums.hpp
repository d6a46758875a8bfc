// The loops of regridding. They take several planes at a time, as a tile, so that each weight is loaded once
// for all of them. Real is float or double; sums are always taken in double.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace millrace::server {

constexpr std::size_t tile_bytes_per_cell = 64;

template <class Real>
constexpr std::size_t planes_per_tile = tile_bytes_per_cell / sizeof(Real);

// One term of a row's sum. Columns are places among the interleaved source cells.
struct Term {
  std::uint32_t column = 0;
  std::uint32_t column_ahead = 0;  // that of a later term, whose values are fetched into the cache meanwhile
  double weight = 0;
};

// One destination cell. Its terms' weights have been divided by their sum.
struct Row {
  std::uint64_t first_term = 0;
  std::uint32_t terms = 0;
  std::uint32_t cell = 0;  // counted from the start of the aggregator's part
  double total = 0;        // of its weights, added in their order: 1, but for rounding
  double least = 0;        // with less weight than this on valid source cells, it is missing; above 0
};

// Rows come in groups of this many consecutive cells. A group's results stay in the first-level cache while
// they change their order, and its rows may be in any order.
constexpr std::size_t rows_per_group = 128;

// The values that mark a missing cell of one plane, as NaN also does. A missing result becomes `fill`.
template <class Real>
struct MissingValues {
  Real fill;
  Real other;
};

// Copies the listed cells of each plane to `target`, where the planes' values of a cell lie side by side. The
// cells ascend, and the planes are `stride` apart. Missing values become NaN. Returns whether there was one.
template <class Real>
bool interleave(const Real* tile, std::size_t stride, std::span<const MissingValues<Real>> planes,
                std::span<const std::uint32_t> cells, Real* target);

template <class Real>
bool has_nan(std::span<const Real> values);

// For each row and plane, stores the weighted mean of the terms whose value is not NaN.
template <class Real>
struct WeightedMeans {
  std::span<const Term> terms;
  const Real* values;  // as interleave() makes them
  bool some_missing;   // whether any of those may be NaN
  std::span<const MissingValues<Real>> planes;
  Real* results;
  std::size_t stride;  // between the planes of `results`

  // `rows` are whole groups, the first of which begins with `first_cell`. Threads may call this at once.
  void compute(std::span<const Row> rows, std::size_t first_cell) const;
};

}  // namespace millrace::server
