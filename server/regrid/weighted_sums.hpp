// The loops of regridding. They take several planes at a time, as a tile, so that each weight is loaded once
// for all of them. Real is float or double; sums are always taken in double.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "server/regrid/plane_source.hpp"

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

// Marks one plane's missing values that interleave() would not find.
template <class Real>
void mark_missing(std::span<Real> values, const PlaneSource& source);
bool needs_marking(const PlaneSource& source);

// A value such as 1e36, which can only be meant as missing although no attribute says so.
struct UndeclaredMarker {
  const PlaneSource* source = nullptr;
  double value = 0;
};

struct Interleaved {
  bool some_missing = false;  // may also be set if no value is missing
  std::optional<UndeclaredMarker> undeclared;
};

// Copies the listed cells of each plane to `target`, where the planes' values of a cell lie side by side. The
// cells ascend, and the planes are `stride` apart. Missing values become proto::gap.
template <class Real>
Interleaved interleave(const Real* tile, std::size_t stride, std::span<const PlaneSource* const> planes,
                       std::span<const std::uint32_t> cells, Real* target);

template <class Real>
bool has_gap(std::span<const Real> values);

struct MapTraits;

// For each row and plane, stores the weighted mean of the terms whose value is not missing, or what amend()
// makes of it.
template <class Real>
struct WeightedMeans {
  std::span<const Term> terms;
  const MapTraits* map;
  const Real* values;  // as interleave() makes them
  bool some_missing;   // whether any of those may be missing
  std::span<const PlaneSource* const> planes;
  Real* results;
  std::size_t stride;  // between the planes of `results`

  // `rows` are whole groups, the first of which begins with `first_cell`. Threads may call this at once.
  void compute(std::span<const Row> rows, std::size_t first_cell) const;
};

}  // namespace millrace::server
