#include "server/regrid/weighted_sums.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

namespace millrace::server {
namespace {

// Vectors are passed by reference, since their calling convention depends on the instruction set.
using FourDoubles = double __attribute__((vector_size(32)));
using FourFloats = float __attribute__((vector_size(16)));

template <class Real>
using Four = std::conditional_t<std::is_same_v<Real, float>, FourFloats, FourDoubles>;

template <class Real>
constexpr Real not_a_number = std::numeric_limits<Real>::quiet_NaN();
template <class Real>
constexpr Real infinity = std::numeric_limits<Real>::infinity();

// The indices count through `a` and then `b`.
template <int... Index, class Vector>
void pick(const Vector& a, const Vector& b, Vector& picked) {
#if defined(__clang__)
  picked = __builtin_shufflevector(a, b, Index...);
#else
  picked = __builtin_shuffle(a, b, decltype(a < b){Index...});
#endif
}

template <class Vector>
void transpose(std::array<Vector, 4>& square) {
  std::array<Vector, 4> pairs;
  for (std::size_t k = 0; k < 4; k += 2) {
    pick<0, 4, 1, 5>(square[k], square[k + 1], pairs[k]);
    pick<2, 6, 3, 7>(square[k], square[k + 1], pairs[k + 1]);
  }
  for (std::size_t k = 0; k < 2; ++k) {
    pick<0, 1, 4, 5>(pairs[k], pairs[k + 2], square[2 * k]);
    pick<2, 3, 6, 7>(pairs[k], pairs[k + 2], square[2 * k + 1]);
  }
}

// Runs `loop` with the widest vectors that the processor has. The results are the same.
template <class Loop>
void run_vectorised(const Loop& loop) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) {
    [&]() __attribute__((target("avx2"), flatten)) {
      loop();
    }
    ();
    return;
  }
#endif
  loop();
}

// Interleaves four planes, whose values go to `target` and the three elements after it.
template <class Real>
bool interleave_four(const std::array<const Real*, 4>& planes, const Four<Real>& fills,
                     const Four<Real>& others, std::span<const std::uint32_t> cells, Real* target) {
  auto all_valid = Four<Real>{} <= infinity<Real>;
  const auto store = [&](const Four<Real>& values, std::size_t i) {
    const auto valid = (values != fills) & (values != others) & (values <= infinity<Real>);
    const Four<Real> marked = valid ? values : Four<Real>{} + not_a_number<Real>;
    std::memcpy(target + i * planes_per_tile<Real>, &marked, sizeof marked);
    all_valid &= valid;
  };
  for (std::size_t i = 0; i < cells.size();) {
    const std::uint32_t cell = cells[i];
    if (i + 3 >= cells.size() || cells[i + 3] != cell + 3) {
      store(Four<Real>{planes[0][cell], planes[1][cell], planes[2][cell], planes[3][cell]}, i);
      ++i;
      continue;
    }
    std::array<Four<Real>, 4> square;
    for (std::size_t k = 0; k < 4; ++k) {
      std::memcpy(&square[k], planes[k] + cell, sizeof square[k]);
    }
    transpose(square);
    for (std::size_t k = 0; k < 4; ++k) {
      store(square[k], i + k);
    }
    i += 4;
  }
  return (all_valid[0] & all_valid[1] & all_valid[2] & all_valid[3]) == 0;
}

// Where no value of a row is missing, both forms add the same numbers in the same order and neither divides.
// So the bits do not depend on which planes share a tile.
template <bool SomeMissing, class Real>
void mean_of_row(const Row& row, const Term* terms, const Real* values, const Real* fills, Real* means) {
  constexpr std::size_t vectors = planes_per_tile<Real> / 4;
  const FourDoubles zero{};
  std::array<FourDoubles, vectors> sums{};
  std::array<FourDoubles, vectors> weights{};
  for (const Term& term : std::span(terms + row.first_term, row.terms)) {
    __builtin_prefetch(values + std::size_t{term.column_ahead} * planes_per_tile<Real>);
    const FourDoubles weight = term.weight - zero;
    for (std::size_t v = 0; v < vectors; ++v) {
      const Real* const from = values + term.column * planes_per_tile<Real> + 4 * v;
      const FourDoubles value{from[0], from[1], from[2], from[3]};
      if constexpr (SomeMissing) {
        const auto valid = value <= infinity<double>;
        sums[v] += valid ? weight * value : zero;
        weights[v] += valid ? weight : zero;
      } else {
        sums[v] += weight * value;
      }
    }
  }
  for (std::size_t v = 0; v < vectors; ++v) {
    if constexpr (SomeMissing) {
      const FourDoubles mean = weights[v] == row.total ? sums[v] : sums[v] / weights[v];
      sums[v] = weights[v] >= row.least ? mean : zero + not_a_number<double>;
    }
    Four<Real> fill;
    std::memcpy(&fill, fills + 4 * v, sizeof fill);
    const Four<Real> mean = __builtin_convertvector(sums[v], Four<Real>);
    const Four<Real> stored = mean <= infinity<Real> ? mean : fill;
    std::memcpy(means + 4 * v, &stored, sizeof stored);
  }
  if (row.total < row.least) {
    std::copy_n(fills, planes_per_tile<Real>, means);
  }
}

// The reverse of interleaving, for the first `count` cells of a group.
template <class Real>
void store_planes(const Real* means, std::size_t count, std::size_t planes, Real* results,
                  std::size_t stride) {
  constexpr std::size_t lanes = planes_per_tile<Real>;
  for (std::size_t first = 0; first < planes; first += 4) {
    const std::size_t in_squares = first + 4 <= planes ? count / 4 * 4 : 0;
    for (std::size_t i = 0; i < in_squares; i += 4) {
      std::array<Four<Real>, 4> square;
      for (std::size_t k = 0; k < 4; ++k) {
        std::memcpy(&square[k], means + (i + k) * lanes + first, sizeof square[k]);
      }
      transpose(square);
      for (std::size_t k = 0; k < 4; ++k) {
        std::memcpy(results + (first + k) * stride + i, &square[k], sizeof square[k]);
      }
    }
    for (std::size_t plane = first; plane < std::min(planes, first + 4); ++plane) {
      for (std::size_t i = in_squares; i < count; ++i) {
        results[plane * stride + i] = means[i * lanes + plane];
      }
    }
  }
}

}  // namespace

template <class Real>
bool interleave(const Real* tile, std::size_t stride, std::span<const MissingValues<Real>> planes,
                std::span<const std::uint32_t> cells, Real* target) {
  bool some_missing = false;
  run_vectorised([&] {
    for (std::size_t first = 0; first < cells.size(); first += rows_per_group) {
      const std::span group = cells.subspan(first, std::min(rows_per_group, cells.size() - first));
      for (std::size_t lane = 0; lane < planes_per_tile<Real>; lane += 4) {
        std::array<const Real*, 4> sources{};
        Four<Real> fills{};
        Four<Real> others{};
        for (std::size_t k = 0; k < 4; ++k) {
          const std::size_t plane =
              std::min(lane + k, planes.size() - 1);  // spare lanes repeat the last plane
          sources[k] = tile + plane * stride;
          fills[k] = planes[plane].fill;
          others[k] = planes[plane].other;
        }
        some_missing |=
            interleave_four(sources, fills, others, group, target + first * planes_per_tile<Real> + lane);
      }
    }
  });
  return some_missing;
}

template <class Real>
bool has_nan(std::span<const Real> values) {
  unsigned found = 0;
  for (const Real value : values) {
    found |= std::isnan(value) ? 1U : 0U;
  }
  return found != 0;
}

template <class Real>
void WeightedMeans<Real>::compute(std::span<const Row> rows, std::size_t first_cell) const {
  run_vectorised([&] {
    std::array<Real, planes_per_tile<Real>> fills{};
    std::ranges::transform(planes, fills.begin(), &MissingValues<Real>::fill);
    alignas(tile_bytes_per_cell) std::array<Real, rows_per_group * planes_per_tile<Real>> means;
    for (std::size_t first = 0; first < rows.size(); first += rows_per_group) {
      const std::span group = rows.subspan(first, std::min(rows_per_group, rows.size() - first));
      for (const Row& row : group) {
        // Each row fetches one cache line of those that the group's results will go to.
        const auto line = static_cast<std::size_t>(&row - group.data());
        const std::size_t plane = std::min(line % planes_per_tile<Real>, planes.size() - 1);
        __builtin_prefetch(
            results + plane * stride + first_cell + first + line - line % planes_per_tile<Real>, 1);
        Real* const own = &means[row.cell % rows_per_group * planes_per_tile<Real>];
        if (some_missing) {
          mean_of_row<true>(row, terms.data(), values, fills.data(), own);
        } else {
          mean_of_row<false>(row, terms.data(), values, fills.data(), own);
        }
      }
      store_planes(means.data(), group.size(), planes.size(), results + first_cell + first, stride);
    }
  });
}

template bool interleave(const float*, std::size_t, std::span<const MissingValues<float>>,
                         std::span<const std::uint32_t>, float*);
template bool interleave(const double*, std::size_t, std::span<const MissingValues<double>>,
                         std::span<const std::uint32_t>, double*);
template bool has_nan(std::span<const float>);
template bool has_nan(std::span<const double>);
template struct WeightedMeans<float>;
template struct WeightedMeans<double>;

}  // namespace millrace::server
