// One statistic of one field over a window, for this rank's cells. Each cell's result depends only on its own
// samples, so it is the same on any number of ranks.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "millrace/values.hpp"
#include "proto/streams/stream_definition.hpp"

namespace millrace::client {

// A field's values at one step, as floats or doubles. A cell is missing if it is `fill` or NaN.
struct Sample {
  Input values;
  double fill;
};

// Copies the sample as doubles, with NaN for each missing cell.
void copy_sample(const Sample& sample, std::span<double> target);

class Accumulator {
 public:
  Accumulator(proto::Operation operation, bool weighted, std::size_t cells);

  // `weights` has one for each cell if the statistic is weighted, with NaN where it is missing.
  void add(const Sample& sample, std::int64_t step_us, std::span<const double> weights);

  // Works the results out in place. Only reset() may follow.
  std::span<double> finish(double fill, double min_valid);
  void reset();

  // The counts and the arrays are all that a checkpoint must hold.
  struct Counts {
    std::int64_t samples = 0;
    std::int64_t step_us = 0;  // of a mean: the length of all its steps so far, or 0 if they differ
  };
  const Counts& counts() const { return counts_; }
  void restore(const Counts& counts);
  std::vector<std::pair<std::string_view, Output>> arrays();

 private:
  template <class Real>
  friend struct SampleLoop;

  bool uses_weights() const;
  void weigh_earlier_samples();

  proto::Operation operation_;
  bool weighted_;
  Counts counts_;

  // The sum, the extreme or the last sample; for a variance, the mean. While a mean's steps are of one length
  // this is the plain sum, and `weights_` is not used.
  std::vector<double> values_;
  std::vector<std::int32_t> missing_;  // samples in which the cell was missing
  std::vector<double> weights_;        // the sum of the valid samples' weights
  std::vector<double> squares_;        // of a variance: the weighted sum of squared deviations from the mean
};

}  // namespace millrace::client
