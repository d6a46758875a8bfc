#include "clientlib/streams/accumulator.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "proto/base/masked_exceptions.hpp"
#include "proto/streams/calendar.hpp"

namespace millrace::client {
namespace {

using proto::Operation;

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr double infinity = std::numeric_limits<double>::infinity();

constexpr std::size_t cells_per_block = 256;

double seconds_of(std::int64_t microseconds) {
  return static_cast<double>(microseconds) / proto::second_us;
}

// The loops take four cells at a time, and the last few alone, with the same code. A comparison gives a mask
// for four cells and an int for one; `&` and `?:` work on both.
using FourCells = double __attribute__((vector_size(32)));

template <class Real>
[[gnu::always_inline]] inline void load(const Real* from, FourCells& cells) {
  cells = FourCells{from[0], from[1], from[2], from[3]};
}

template <class Real>
[[gnu::always_inline]] inline void load(const Real* from, double& cell) {
  cell = *from;
}

[[gnu::always_inline]] inline void count_missing(std::int32_t* count, int valid) {
  *count += 1 - valid;
}

// A mask has -1 for each valid cell.
template <class Mask>
[[gnu::always_inline]] inline void count_missing(std::int32_t* counts, const Mask& valid) {
  using FourCounts = std::int32_t __attribute__((vector_size(16)));
  FourCounts four;
  std::memcpy(&four, counts, sizeof four);
  four += 1 + __builtin_convertvector(valid, FourCounts);
  std::memcpy(counts, &four, sizeof four);
}

// An array's elements at one place, which are stored back at the end of the scope.
template <class Cells>
struct Updated {
  [[gnu::always_inline]] explicit Updated(double* at) : place(at) {
    std::memcpy(&value, place, sizeof value);
  }
  Updated(const Updated&) = delete;
  Updated& operator=(const Updated&) = delete;
  [[gnu::always_inline]] ~Updated() { std::memcpy(place, &value, sizeof value); }

  double* place;
  Cells value;
};

template <class Cells>
[[gnu::always_inline]] inline void add_to(double* place, const Cells& added) {
  Updated<Cells> sum(place);
  sum.value += added;
}

template <bool NanIsMissing, class Cells, class Mask>
[[gnu::always_inline]] inline void find_valid(const Cells& value, double first, double second, Mask& valid) {
  if constexpr (NanIsMissing) {
    valid = (value != first) & (value <= infinity);
  } else {
    valid = (value != first) & (value != second);
  }
}

// Stores `if_missing` for a missing value, and `if_nan` for a NaN that is not missing.
template <bool NanIsMissing, class Real>
[[gnu::always_inline]] inline void copy_valid(const Real* __restrict values, const Markers& markers,
                                              double if_missing, double if_nan, double* __restrict target,
                                              std::size_t count) {
  const double first = markers.first;
  const double second = markers.second;
  for (std::size_t i = 0; i < count; ++i) {
    const double value = values[i];
    bool valid = false;
    find_valid<NanIsMissing>(value, first, second, valid);
    target[i] = !valid ? if_missing : NanIsMissing || value <= infinity ? value : if_nan;
  }
}

// Calls `work(values, nan_is_missing)` with the sample's own type, and a std::bool_constant.
template <class Work>
void with_types_of(const Sample& sample, Work work) {
  const auto with_values = [&](auto nan_is_missing) {
    if (sample.values.type == Type::float32) {
      work(static_cast<const float*>(sample.values.data), nan_is_missing);
    } else {
      work(static_cast<const double*>(sample.values.data), nan_is_missing);
    }
  };
  if (sample.fill.includes_nan) {
    with_values(std::true_type());
  } else {
    with_values(std::false_type());
  }
}

#if defined(__x86_64__)
template <class Loop>
[[gnu::target("avx2"), gnu::flatten]] void run_with_avx2(const Loop& loop) {
  loop.run();
}
#endif

template <class Loop>
void run_fastest(const Loop& loop) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) {
    run_with_avx2(loop);
    return;
  }
#endif
  loop.run();
}

}  // namespace

// Adds one sample to an accumulator, in one pass.
template <class Real, bool NanIsMissing>
struct SampleLoop {
  Accumulator& target;
  const Real* values;
  Markers markers;
  double seconds;
  const double* weights;  // null unless the statistic is weighted

  // `update(i, values, weights, valid)` changes the accumulator's arrays from cell i on. The counts of
  // missing samples are updated in the same pass if the block before had a missing cell, and otherwise only
  // if needed.
  template <bool Weighted, class Update>
  [[gnu::always_inline]] void for_each_cell(Update update) const {
    const auto no_update = [](std::size_t, const auto&, const auto&, const auto&) {};
    const std::size_t cells = target.values_.size();
    bool all_valid = true;
    for (std::size_t first = 0; first < cells; first += cells_per_block) {
      const std::size_t end = std::min(cells, first + cells_per_block);
      if (!all_valid) {
        all_valid = pass<Weighted, true>(first, end, update);
        continue;
      }
      all_valid = pass<Weighted, false>(first, end, update);
      if (!all_valid) {
        pass<Weighted, true>(first, end, no_update);
      }
    }
  }

  // Returns whether all the cells are valid.
  template <bool Weighted, bool Counting, class Update>
  [[gnu::always_inline]] bool pass(std::size_t first, std::size_t end, Update update) const {
    const auto add = [x = values, w = weights, marker = markers.first, other = markers.second, step = seconds,
                      missing = target.missing_.data(),
                      update]<class Cells, class Mask>(std::size_t i, Cells& value, Mask& all_valid) {
      Cells weight = Cells{} + 1;
      load(x + i, value);
      Mask valid{};
      find_valid<NanIsMissing>(value, marker, other, valid);
      if constexpr (Weighted) {
        load(w + i, weight);
        valid &= weight != proto::gap;
      }
      weight *= step;
      update(i, value, weight, valid);
      if constexpr (Counting) {
        count_missing(missing + i, valid);
      }
      all_valid &= valid;
    };
    FourCells four{};
    auto fours_valid = four <= infinity;
    std::size_t i = first;
#pragma GCC unroll 4
    for (; i + 4 <= end; i += 4) {
      add(i, four, fours_valid);
    }
    int all_valid = (fours_valid[0] & fours_valid[1] & fours_valid[2] & fours_valid[3]) != 0 ? 1 : 0;
    for (double one = 0; i < end; ++i) {
      add(i, one, all_valid);
    }
    return all_valid != 0;
  }

  template <bool Weighted>
  [[gnu::always_inline]] void add_with_weights() const {
    double* const sums = target.values_.data();
    double* const totals = target.weights_.data();
    double* const squares = target.squares_.data();
    if (target.operation_ == Operation::mean) {
      for_each_cell<Weighted>(
          [=]<class Cells>(std::size_t i, const Cells& value, const Cells& weight, const auto& valid) {
            add_to(sums + i, valid ? weight * value : Cells{});
            add_to(totals + i, valid ? weight : Cells{});
          });
      return;
    }
    // West's update, which loses no digits when the variance is small beside the mean.
    for_each_cell<Weighted>(
        [=]<class Cells>(std::size_t i, const Cells& value, const Cells& weight, const auto& valid) {
          Updated<Cells> mean(sums + i);
          Updated<Cells> total(totals + i);
          const auto counts = valid & (weight != 0);
          const Cells deviation = value - mean.value;
          const Cells shift = deviation * (weight / (total.value + weight));
          add_to(squares + i, counts ? total.value * deviation * shift : Cells{});
          mean.value += counts ? shift : Cells{};
          total.value += counts ? weight : Cells{};
        });
  }

  // A NaN that is not missing becomes the extreme, and no later value replaces it.
  template <class Cells, class Mask>
  [[gnu::always_inline]] static void take_extreme(Cells& extreme, const Cells& value, const Mask& is_beyond) {
    extreme = is_beyond ? value : extreme;
    if constexpr (!NanIsMissing) {
      extreme = value <= infinity ? extreme : value;
    }
  }

  [[gnu::always_inline]] void run() const {
    double* const results = target.values_.data();
    if (target.weighted_) {
      add_with_weights<true>();
    } else if (target.uses_weights()) {
      add_with_weights<false>();
    } else if (target.operation_ == Operation::instant) {
      copy_valid<NanIsMissing>(values, markers, not_a_number, proto::gap, results, target.values_.size());
    } else if (target.operation_ == Operation::minimum) {
      for_each_cell<false>(
          [=]<class Cells>(std::size_t i, const Cells& value, const Cells&, const auto& valid) {
            Updated<Cells> least(results + i);
            take_extreme(least.value, value, valid & (value < least.value));
          });
    } else if (target.operation_ == Operation::maximum) {
      for_each_cell<false>(
          [=]<class Cells>(std::size_t i, const Cells& value, const Cells&, const auto& valid) {
            Updated<Cells> greatest(results + i);
            take_extreme(greatest.value, value, valid & (value > greatest.value));
          });
    } else {
      for_each_cell<false>(
          [=]<class Cells>(std::size_t i, const Cells& value, const Cells&, const auto& valid) {
            add_to(results + i, valid ? value : Cells{});
          });
    }
  }
};

void copy_sample(const Sample& sample, std::span<double> target) {
  const proto::MaskedExceptions masked;
  with_types_of(sample, [&]<bool NanIsMissing>(const auto* values, std::bool_constant<NanIsMissing>) {
    copy_valid<NanIsMissing>(values, sample.fill, proto::gap, not_a_number, target.data(), target.size());
  });
}

Accumulator::Accumulator(Operation operation, bool weighted, std::size_t cells)
    : operation_(measures_spread(operation) ? Operation::variance : operation),
      takes_root_(operation == Operation::standard_deviation),
      weighted_(weighted),
      values_(cells),
      missing_(operation == Operation::instant ? 0 : cells),
      squares_(measures_spread(operation) ? cells : 0) {
  reset();
}

void Accumulator::set_packing(const proto::Packing& of_samples, const proto::Packing& of_weights,
                              bool unpack) {
  unpacking_ = unpack ? of_samples : proto::Packing();
  weight_offset_ = of_weights.offset / of_weights.scale;
  const bool is_extreme = operation_ == Operation::minimum || operation_ == Operation::maximum;
  if (is_extreme && reversed_ != (of_samples.scale < 0)) {
    reversed_ = !reversed_;
    operation_ = operation_ == Operation::minimum ? Operation::maximum : Operation::minimum;
    reset();
  }
}

bool Accumulator::uses_weights() const {
  return weighted_ || operation_ == Operation::variance ||
         (operation_ == Operation::mean && counts_.samples > 0 && counts_.step_us == 0);
}

void Accumulator::reset() {
  counts_ = {};
  if (operation_ != Operation::instant) {
    std::ranges::fill(values_, operation_ == Operation::minimum   ? infinity
                               : operation_ == Operation::maximum ? -infinity
                                                                  : 0);
  }
  std::ranges::fill(missing_, 0);
  std::ranges::fill(squares_, 0);
  weights_.assign(uses_weights() ? values_.size() : 0, 0);
}

// For a mean whose steps no longer have one length.
void Accumulator::weigh_earlier_samples() {
  const double seconds = seconds_of(counts_.step_us);
  counts_.step_us = 0;
  weights_.resize(values_.size());
  for (std::size_t i = 0; i < values_.size(); ++i) {
    values_[i] *= seconds;
    weights_[i] = static_cast<double>(counts_.samples - missing_[i]) * seconds;
  }
}

void Accumulator::add(const Sample& sample, std::int64_t step_us, std::span<const double> weights) {
  const proto::MaskedExceptions masked;
  if (operation_ == Operation::mean && !uses_weights()) {
    if (counts_.samples == 0) {
      counts_.step_us = step_us;
    } else if (counts_.step_us != step_us) {
      weigh_earlier_samples();
    }
  }
  std::vector<double> shifted;
  if (weight_offset_ != 0) {
    std::ranges::transform(weights, std::back_inserter(shifted), [this](double weight) {
      return weight == proto::gap ? weight : weight + weight_offset_;
    });
    weights = shifted;
  }
  with_types_of(sample,
                [&]<class Real, bool NanIsMissing>(const Real* values, std::bool_constant<NanIsMissing>) {
                  run_fastest(SampleLoop<Real, NanIsMissing>{.target = *this,
                                                             .values = values,
                                                             .markers = sample.fill,
                                                             .seconds = seconds_of(step_us),
                                                             .weights = weights.data()});
                });
  ++counts_.samples;
}

// `unpack(result, valid samples)` gives what is stored.
template <class Unpack>
void Accumulator::finish_with(double fill, double min_valid, Unpack unpack) {
  if (operation_ == Operation::instant) {
    for (double& value : values_) {
      value = std::isnan(value) ? fill : value == proto::gap ? not_a_number : unpack(value, 1);
    }
    return;
  }
  const auto samples = static_cast<double>(counts_.samples);
  const bool by_weights = uses_weights();
  const bool by_count = !by_weights && operation_ == Operation::mean;
  const std::vector<double>& sums = operation_ == Operation::variance ? squares_ : values_;
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const double valid = samples - missing_[i];
    const double divisor = by_weights ? weights_[i] : by_count ? valid : 1;
    values_[i] = (valid > 0) & (valid / samples >= min_valid) & (divisor != 0)
                     ? unpack(sums[i] / divisor, valid)
                     : fill;
  }
}

std::span<double> Accumulator::finish(double fill, double min_valid) {
  const proto::MaskedExceptions masked;
  const double scale = unpacking_.scale;
  const double offset = unpacking_.offset;
  if (counts_.samples == 0) {
    std::ranges::fill(values_, fill);
  } else if (takes_root_) {
    finish_with(fill, min_valid, [&](double result, double) { return std::sqrt(result * scale * scale); });
  } else if (!unpacking_.packs()) {
    finish_with(fill, min_valid, [](double result, double) { return result; });
  } else {
    finish_with(fill, min_valid, [&](double result, double valid) {
      return operation_ == Operation::variance
                 ? result * scale * scale
                 : result * scale + offset * (operation_ == Operation::sum ? valid : 1);
    });
  }
  return values_;
}

void Accumulator::restore(const Counts& counts) {
  counts_ = counts;
  weights_.resize(uses_weights() ? values_.size() : 0);
}

std::vector<std::pair<std::string_view, Output>> Accumulator::arrays() {
  std::vector<std::pair<std::string_view, Output>> all;
  if (counts_.samples > 0) {
    all.emplace_back("values", values_);
  }
  if (counts_.samples > 0 && operation_ != Operation::instant) {
    all.emplace_back("missing", missing_);
  }
  if (counts_.samples > 0 && uses_weights()) {
    all.emplace_back("weights", weights_);
  }
  if (counts_.samples > 0 && operation_ == Operation::variance) {
    all.emplace_back("squares", squares_);
  }
  return all;
}

}  // namespace millrace::client
