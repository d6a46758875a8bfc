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

// One weight. Rows are destination cells and columns are source cells, both counted from 0.
struct Link {
  std::uint32_t row = 0;
  std::uint32_t column = 0;
  double weight = 0;
};

// What is known in advance about one destination cell.
struct RowSums {
  std::uint64_t end = 0;  // one past its last link
  double total = 0;       // of its weights, added in their order
  double least = 0;       // with less weight than this on valid source cells, it is missing; above 0
};

// The values that mark a missing cell of one plane, as NaN also does. A missing result becomes `fill`.
template <class Real>
struct MissingValues {
  Real fill;
  Real other;
};

// Copies the listed cells of each plane to `target`, where the planes' values of a cell lie side by side.
// Missing values become NaN. The planes are `stride` apart.
template <class Real>
void interleave(const Real* tile, std::size_t stride, std::span<const MissingValues<Real>> planes,
                std::span<const std::uint32_t> cells, Real* target);

// For each row and plane, stores sum(weight * value) / sum(weight) over the links whose value is not NaN.
// `values` is what interleave() makes, and the planes of `results` are `stride` apart.
template <class Real>
void weighted_means(std::span<const Link> links, std::span<const RowSums> rows, std::span<const Real> values,
                    std::span<const MissingValues<Real>> planes, Real* results, std::size_t stride);

}  // namespace millrace::server
