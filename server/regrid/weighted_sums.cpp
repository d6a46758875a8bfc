#include "server/regrid/weighted_sums.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>

#include "server/regrid/amendments.hpp"

namespace millrace::server {
namespace {

// Vectors are passed by reference, since their calling convention depends on the instruction set.
using FourDoubles = double __attribute__((vector_size(32)));
using FourFloats = float __attribute__((vector_size(16)));

template <class Real>
using Four = std::conditional_t<std::is_same_v<Real, float>, FourFloats, FourDoubles>;

// The vector loop leaves values from this size on to look_at_huge_values().
constexpr double least_huge = 9e19;

template <class Vector>
void transpose(std::array<Vector, 4>& square) {
  std::array<Vector, 4> pairs;
  for (std::size_t k = 0; k < 4; k += 2) {
    pairs[k] = __builtin_shufflevector(square[k], square[k + 1], 0, 4, 1, 5);
    pairs[k + 1] = __builtin_shufflevector(square[k], square[k + 1], 2, 6, 3, 7);
  }
  for (std::size_t k = 0; k < 2; ++k) {
    square[2 * k] = __builtin_shufflevector(pairs[k], pairs[k + 2], 0, 1, 4, 5);
    square[2 * k + 1] = __builtin_shufflevector(pairs[k], pairs[k + 2], 2, 3, 6, 7);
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

// Four planes of a tile.
template <class Real>
struct FourPlanes {
  using Mask = decltype(Four<Real>{} < Four<Real>{});

  std::array<const Real*, 4> values{};
  std::array<const PlaneSource*, 4> sources{};
  Four<Real> markers{};
  Mask nan_is_missing{};
};

// The planes' values go to `target` and the three elements after it. Sets `some_missing` if one is not
// ordinary, and returns whether each of those is known to be missing.
template <class Real>
bool interleave_four(const FourPlanes<Real>& four, std::span<const std::uint32_t> cells, Real* target,
                     bool& some_missing) {
  using Mask = typename FourPlanes<Real>::Mask;
  const std::array<const Real*, 4> planes = four.values;
  const Four<Real> markers = four.markers;
  const Mask nan_is_missing = four.nan_is_missing;
  const Mask magnitude = ~reinterpret_cast<Mask>(-Four<Real>{});
  Mask all_valid = ~Mask{};
  Mask all_known = ~Mask{};
  const auto store = [&](const Four<Real>& values, std::size_t i) {
    const Mask is_marker = values == markers;
    const Mask valid = ~is_marker & (reinterpret_cast<Four<Real>>(reinterpret_cast<Mask>(values) &
                                                                  magnitude) < static_cast<Real>(least_huge));
    const Four<Real> marked = valid ? values : Four<Real>{} + Real{proto::gap};
    std::memcpy(target + i * planes_per_tile<Real>, &marked, sizeof marked);
    all_valid &= valid;
    all_known &= valid | is_marker | (nan_is_missing & ~(values <= std::numeric_limits<Real>::infinity()));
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
  some_missing |= (all_valid[0] & all_valid[1] & all_valid[2] & all_valid[3]) == 0;
  return (all_known[0] & all_known[1] & all_known[2] & all_known[3]) != 0;
}

// Programs mark missing cells with the largest number, or with a round one from 1e30 up. Many use 1e20, but
// heat contents are of that size, so it counts only beside another.
template <class Real>
bool looks_like_marker(std::span<const Real> plane, std::size_t cell, const proto::MissingValues& missing) {
  const Real value = plane[cell];
  if (!std::isfinite(value) || std::isfinite(value > 0 ? missing.most : missing.least)) {
    return false;
  }
  if (std::abs(value) >= std::numeric_limits<float>::max()) {
    return std::abs(value) == std::numeric_limits<float>::max() ||
           std::abs(value) == std::numeric_limits<Real>::max();
  }
  const auto size = static_cast<float>(std::abs(value));
  if (size < 1e30F) {
    return size == 1e20F && cell + 1 < plane.size() && plane[cell + 1] == value;
  }
  std::array<char, 32> text{};
  const char* const end =
      std::to_chars(text.data(), text.data() + text.size(), size, std::chars_format::scientific).ptr;
  return end - text.data() <= std::ssize(std::string_view("9.99e+33"));
}

// Puts back the values that interleave_four() took for missing and that are not.
template <class Real>
[[gnu::noinline]] void look_at_huge_values(const FourPlanes<Real>& four, std::size_t stride,
                                           std::span<const std::uint32_t> cells, Real* target,
                                           Interleaved& found) {
  for (std::size_t k = 0; k < 4; ++k) {
    const proto::MissingValues& missing = four.sources[k]->missing;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const Real value = four.values[k][cells[i]];
      if (std::abs(value) < static_cast<Real>(least_huge) || missing.contains(value)) {
        continue;
      }
      target[i * planes_per_tile<Real> + k] = value;
      if (!found.undeclared && looks_like_marker(std::span(four.values[k], stride), cells[i], missing)) {
        found.undeclared = {.source = four.sources[k], .value = value};
      }
    }
  }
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
        const auto valid = value != proto::gap;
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
      const FourDoubles fill{fills[4 * v], fills[4 * v + 1], fills[4 * v + 2], fills[4 * v + 3]};
      sums[v] = weights[v] >= row.least ? mean : fill;
    }
    const Four<Real> stored = __builtin_convertvector(sums[v], Four<Real>);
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

bool needs_marking(const PlaneSource& source) {
  return source.missing.has_range() || std::ranges::any_of(source.missing.markers, [&](double marker) {
           return marker != source.marker() && std::abs(marker) < least_huge;
         });
}

template <class Real>
void mark_missing(std::span<Real> values, const PlaneSource& source) {
  const auto mark = [values, marker = static_cast<Real>(source.marker())](auto is_missing) {
    run_vectorised([&] {
      std::ranges::transform(values, values.begin(),
                             [=](Real value) { return is_missing(value) ? marker : value; });
    });
  };
  const proto::MissingValues& missing = source.missing;
  if (missing.has_range()) {
    mark([least = static_cast<Real>(missing.least), most = static_cast<Real>(missing.most)](Real value) {
      return (value < least) | (value > most);
    });
  }
  for (const double marker : missing.markers) {
    if (marker != source.marker() && std::abs(marker) < least_huge) {
      mark([other = static_cast<Real>(marker)](Real value) { return value == other; });
    }
  }
}

template <class Real>
Interleaved interleave(const Real* tile, std::size_t stride, std::span<const PlaneSource* const> planes,
                       std::span<const std::uint32_t> cells, Real* target) {
  std::array<FourPlanes<Real>, planes_per_tile<Real> / 4> fours;
  for (std::size_t lane = 0; lane < planes_per_tile<Real>; ++lane) {
    const std::size_t plane = std::min(lane, planes.size() - 1);  // spare lanes repeat the last plane
    FourPlanes<Real>& four = fours[lane / 4];
    four.values[lane % 4] = tile + plane * stride;
    four.sources[lane % 4] = planes[plane];
    four.markers[lane % 4] = static_cast<Real>(planes[plane]->marker());
    four.nan_is_missing[lane % 4] = planes[plane]->missing.includes_nan ? -1 : 0;
  }
  Interleaved found;
  run_vectorised([&] {
    for (std::size_t first = 0; first < cells.size(); first += rows_per_group) {
      const std::span group = cells.subspan(first, std::min(rows_per_group, cells.size() - first));
      for (std::size_t k = 0; k < fours.size(); ++k) {
        Real* const own = target + first * planes_per_tile<Real> + 4 * k;
        const bool settled = interleave_four(fours[k], group, own, found.some_missing);
        if (!settled) {
          look_at_huge_values(fours[k], stride, group, own, found);
        }
      }
    }
  });
  return found;
}

template <class Real>
bool has_gap(std::span<const Real> values) {
  unsigned found = 0;
  for (const Real value : values) {
    found |= value == Real{proto::gap} ? 1U : 0U;
  }
  return found != 0;
}

template <class Real>
void WeightedMeans<Real>::compute(std::span<const Row> rows, std::size_t first_cell) const {
  const bool amending = needs_amending(*this);
  run_vectorised([&] {
    std::array<Real, planes_per_tile<Real>> fills{};
    std::ranges::transform(planes, fills.begin(),
                           [](const PlaneSource* each) { return static_cast<Real>(each->fill); });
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
      for (const Row& row : group.first(amending ? group.size() : 0)) {
        amend(*this, row, &means[row.cell % rows_per_group * planes_per_tile<Real>]);
      }
      store_planes(means.data(), group.size(), planes.size(), results + first_cell + first, stride);
    }
  });
}

template void mark_missing(std::span<float>, const PlaneSource&);
template void mark_missing(std::span<double>, const PlaneSource&);
template Interleaved interleave(const float*, std::size_t, std::span<const PlaneSource* const>,
                                std::span<const std::uint32_t>, float*);
template Interleaved interleave(const double*, std::size_t, std::span<const PlaneSource* const>,
                                std::span<const std::uint32_t>, double*);
template bool has_gap(std::span<const float>);
template bool has_gap(std::span<const double>);
template struct WeightedMeans<float>;
template struct WeightedMeans<double>;

}  // namespace millrace::server
