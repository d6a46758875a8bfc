#include "clientlib/streams/accumulator.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "proto/base/masked_exceptions.hpp"
#include "proto/streams/calendar.hpp"

namespace millrace::client {
namespace {

using proto::Operation;

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr double infinity = std::numeric_limits<double>::infinity();

// The counts of missing samples are touched only in blocks that have a missing cell.
constexpr std::size_t cells_per_block = 512;

double seconds_of(std::int64_t microseconds) {
  return static_cast<double>(microseconds) / proto::second_us;
}

// `&` in place of `&&` keeps the loops free of branches, so that they are vectorised.
template <class Real>
[[gnu::always_inline]] inline bool is_valid(Real value, Real fill) {
  return (value != fill) & !std::isnan(value);
}

template <class Real>
[[gnu::always_inline]] inline void copy_valid(const Real* __restrict values, Real fill,
                                              double* __restrict target, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    target[i] = values[i] != fill ? values[i] : not_a_number;
  }
}

template <class Loop>
void run_plainly(const Loop& loop) {
  loop.run();
}

#if defined(__x86_64__)
template <class Loop>
[[gnu::target("avx2")]] void run_with_avx2(const Loop& loop) {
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
  run_plainly(loop);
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

  template <bool Weighted, class Update>
  [[gnu::always_inline]] void for_each_cell(Update update) const {
    using Mask = std::conditional_t<sizeof(Real) == 8, std::int64_t, std::int32_t>;
    const Real* const x = values;
    const double* const w = weights;
    const Real marker = fill;
    const double step = seconds;
    std::int32_t* const missing = target.missing_.data();
    const std::size_t cells = target.values_.size();
    for (std::size_t first = 0; first < cells; first += cells_per_block) {
      const std::size_t end = std::min(cells, first + cells_per_block);
      Mask all_valid = -1;
#pragma GCC ivdep
      for (std::size_t i = first; i < end; ++i) {
        const bool valid = is_valid(x[i], marker) & (!Weighted || !std::isnan(w[i]));
        update(i, x[i], Weighted ? step * w[i] : step, valid);
        all_valid &= valid ? -1 : 0;
      }
      if (all_valid == 0) {
        for (std::size_t i = first; i < end; ++i) {
          missing[i] += is_valid(x[i], marker) & (!Weighted || !std::isnan(w[i])) ? 0 : 1;
        }
      }
    }
  }

  template <bool Weighted>
  [[gnu::always_inline]] void add_with_weights() const {
    double* const sums = target.values_.data();
    double* const totals = target.weights_.data();
    double* const squares = target.squares_.data();
    if (target.operation_ == Operation::mean) {
      for_each_cell<Weighted>([=](std::size_t i, double value, double weight, bool valid) {
        sums[i] += valid ? weight * value : 0;
        totals[i] += valid ? weight : 0;
      });
      return;
    }
    // West's update, which loses no digits when the variance is small beside the mean.
    for_each_cell<Weighted>([=](std::size_t i, double value, double weight, bool valid) {
      const bool counts = valid & (weight != 0);
      const double total = totals[i] + (counts ? weight : 0);
      const double deviation = value - sums[i];
      const double shift = deviation * (weight / total);
      sums[i] += counts ? shift : 0;
      squares[i] += counts ? totals[i] * deviation * shift : 0;
      totals[i] = total;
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
      for_each_cell<false>([=](std::size_t i, double value, double, bool valid) {
        const double least = results[i];
        results[i] = valid & (value < least) ? value : least;
      });
    } else if (target.operation_ == Operation::maximum) {
      for_each_cell<false>([=](std::size_t i, double value, double, bool valid) {
        const double greatest = results[i];
        results[i] = valid & (value > greatest) ? value : greatest;
      });
    } else {
      for_each_cell<false>(
          [=](std::size_t i, double value, double, bool valid) { results[i] += valid ? value : 0; });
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
