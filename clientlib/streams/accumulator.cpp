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

template <class Real>
[[gnu::always_inline]] inline void copy_valid(const Real* __restrict values, Real fill,
                                              double* __restrict target, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    target[i] = values[i] != fill ? values[i] : not_a_number;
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
template <class Real>
struct SampleLoop {
  Accumulator& target;
  const Real* values;
  Real fill;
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
    const auto add = [x = values, w = weights, marker = double{fill}, step = seconds,
                      missing = target.missing_.data(),
                      update]<class Cells, class Mask>(std::size_t i, Cells& value, Mask& all_valid) {
      Cells weight = Cells{} + 1;
      load(x + i, value);
      Mask valid = (value != marker) & (value <= infinity);
      if constexpr (Weighted) {
        load(w + i, weight);
        valid &= weight <= infinity;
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

  [[gnu::always_inline]] void run() const {
    double* const results = target.values_.data();
    if (target.weighted_) {
      add_with_weights<true>();
    } else if (target.uses_weights()) {
      add_with_weights<false>();
    } else if (target.operation_ == Operation::instant) {
      copy_valid(values, fill, results, target.values_.size());
    } else if (target.operation_ == Operation::minimum) {
      for_each_cell<false>(
          [=]<class Cells>(std::size_t i, const Cells& value, const Cells&, const auto& valid) {
            Updated<Cells> least(results + i);
            least.value = valid & (value < least.value) ? value : least.value;
          });
    } else if (target.operation_ == Operation::maximum) {
      for_each_cell<false>(
          [=]<class Cells>(std::size_t i, const Cells& value, const Cells&, const auto& valid) {
            Updated<Cells> greatest(results + i);
            greatest.value = valid & (value > greatest.value) ? value : greatest.value;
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
  if (sample.values.type == Type::float32) {
    copy_valid(static_cast<const float*>(sample.values.data), static_cast<float>(sample.fill), target.data(),
               target.size());
  } else {
    copy_valid(static_cast<const double*>(sample.values.data), sample.fill, target.data(), target.size());
  }
}

Accumulator::Accumulator(Operation operation, bool weighted, std::size_t cells)
    : operation_(operation),
      weighted_(weighted),
      values_(cells),
      missing_(operation == Operation::instant ? 0 : cells),
      squares_(operation == Operation::variance ? cells : 0) {
  reset();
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
  const auto add_as = [&]<class Real>(Real fill) {
    run_fastest(SampleLoop<Real>{.target = *this,
                                 .values = static_cast<const Real*>(sample.values.data),
                                 .fill = fill,
                                 .seconds = seconds_of(step_us),
                                 .weights = weights.data()});
  };
  if (sample.values.type == Type::float32) {
    add_as(static_cast<float>(sample.fill));
  } else {
    add_as(sample.fill);
  }
  ++counts_.samples;
}

std::span<double> Accumulator::finish(double fill, double min_valid) {
  const proto::MaskedExceptions masked;
  if (counts_.samples == 0) {
    std::ranges::fill(values_, fill);
    return values_;
  }
  if (operation_ == Operation::instant) {
    for (double& value : values_) {
      value = std::isnan(value) ? fill : value;
    }
    return values_;
  }
  const auto samples = static_cast<double>(counts_.samples);
  const bool by_weights = uses_weights();
  const bool by_count = !by_weights && operation_ == Operation::mean;
  const std::vector<double>& sums = operation_ == Operation::variance ? squares_ : values_;
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const double valid = samples - missing_[i];
    const double divisor = by_weights ? weights_[i] : by_count ? valid : 1;
    values_[i] = (valid > 0) & (valid / samples >= min_valid) & (divisor != 0) ? sums[i] / divisor : fill;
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
