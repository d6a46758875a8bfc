#include "server/regrid/weighted_sums.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

namespace millrace::server {
namespace {

using FourDoubles = double __attribute__((vector_size(32)));
using FourFloats = float __attribute__((vector_size(16)));

// Cells are handled in groups, whose values stay in the first-level cache while they change their order.
constexpr std::size_t cells_per_group = 64;

template <class Real>
struct RowLoop {
  static constexpr std::size_t lanes = planes_per_tile<Real>;
  static constexpr std::size_t vectors = lanes / 4;
  using FourReals = std::conditional_t<std::is_same_v<Real, float>, FourFloats, FourDoubles>;

  std::span<const Link> links;
  std::span<const RowSums> rows;
  std::span<const Real> values;
  std::span<const MissingValues<Real>> planes;
  Real* results;
  std::size_t stride;

  // With no value missing, both forms add the same numbers in the same order. So the bits do not depend on
  // which planes share a tile.
  template <bool SomeMissing>
  [[gnu::always_inline]] void mean_of_row(std::size_t row, Real* means) const {
    std::array<FourDoubles, vectors> sums{};
    std::array<FourDoubles, vectors> weights{};
    const FourDoubles zero{};
    for (std::uint64_t i = row == 0 ? 0 : rows[row - 1].end; i < rows[row].end; ++i) {
      const FourDoubles weight = links[i].weight - zero;
      for (std::size_t v = 0; v < vectors; ++v) {
        const Real* const from = &values[links[i].column * lanes + 4 * v];
        const FourDoubles value{from[0], from[1], from[2], from[3]};
        if constexpr (SomeMissing) {
          const auto valid = value <= std::numeric_limits<double>::infinity();
          sums[v] += valid ? weight * value : zero;
          weights[v] += valid ? weight : zero;
        } else {
          sums[v] += weight * value;
        }
      }
    }
    for (std::size_t v = 0; v < vectors; ++v) {
      const FourDoubles weight = SomeMissing ? weights[v] : rows[row].total - zero;
      const FourDoubles mean =
          weight >= rows[row].least ? sums[v] / weight : std::numeric_limits<double>::quiet_NaN() - zero;
      const FourReals rounded = __builtin_convertvector(mean, FourReals);
      std::memcpy(means + 4 * v, &rounded, sizeof rounded);
    }
  }

  [[gnu::always_inline]] void run() const {
    unsigned some_missing = 0;
    for (const Real value : values) {
      some_missing |= __builtin_isnan(value) ? 1U : 0U;
    }
    std::array<Real, cells_per_group * lanes> means;
    for (std::size_t first = 0; first < rows.size(); first += cells_per_group) {
      const std::size_t count = std::min(cells_per_group, rows.size() - first);
      for (std::size_t i = 0; i < count; ++i) {
        if (some_missing != 0) {
          mean_of_row<true>(first + i, &means[i * lanes]);
        } else {
          mean_of_row<false>(first + i, &means[i * lanes]);
        }
      }
      for (std::size_t plane = 0; plane < planes.size(); ++plane) {
        Real* const target = results + plane * stride + first;
        const Real fill = planes[plane].fill;
        for (std::size_t i = 0; i < count; ++i) {
          const Real mean = means[i * lanes + plane];
          target[i] = __builtin_isnan(mean) ? fill : mean;
        }
      }
    }
  }
};

#if defined(__x86_64__)
template <class Real>
[[gnu::target("avx2")]] void run_with_avx2(const RowLoop<Real>& loop) {
  loop.run();
}
#endif

}  // namespace

template <class Real>
void interleave(const Real* tile, std::size_t stride, std::span<const MissingValues<Real>> planes,
                std::span<const std::uint32_t> cells, Real* target) {
  constexpr std::size_t lanes = planes_per_tile<Real>;
  std::array<const Real*, lanes> sources{};
  std::array<Real, lanes> fills{};
  std::array<Real, lanes> others{};
  for (std::size_t lane = 0; lane < lanes; ++lane) {
    const std::size_t plane = std::min(lane, planes.size() - 1);  // spare lanes repeat the last plane
    sources[lane] = tile + plane * stride;
    fills[lane] = planes[plane].fill;
    others[lane] = planes[plane].other;
  }
  for (const std::uint32_t cell : cells) {
    std::array<Real, lanes> values;
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      values[lane] = sources[lane][cell];
    }
#pragma GCC unroll 1  // GCC vectorises the loop, but not its unrolled form
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      const bool missing = (values[lane] == fills[lane]) | (values[lane] == others[lane]);
      target[lane] = missing ? std::numeric_limits<Real>::quiet_NaN() : values[lane];
    }
    target += lanes;
  }
}

template <class Real>
void weighted_means(std::span<const Link> links, std::span<const RowSums> rows, std::span<const Real> values,
                    std::span<const MissingValues<Real>> planes, Real* results, std::size_t stride) {
  const RowLoop<Real> loop{
      .links = links, .rows = rows, .values = values, .planes = planes, .results = results, .stride = stride};
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) {
    run_with_avx2(loop);
    return;
  }
#endif
  loop.run();
}

template void interleave(const float*, std::size_t, std::span<const MissingValues<float>>,
                         std::span<const std::uint32_t>, float*);
template void interleave(const double*, std::size_t, std::span<const MissingValues<double>>,
                         std::span<const std::uint32_t>, double*);
template void weighted_means(std::span<const Link>, std::span<const RowSums>, std::span<const float>,
                             std::span<const MissingValues<float>>, float*, std::size_t);
template void weighted_means(std::span<const Link>, std::span<const RowSums>, std::span<const double>,
                             std::span<const MissingValues<double>>, double*, std::size_t);

}  // namespace millrace::server
