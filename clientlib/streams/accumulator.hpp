// One statistic of one field over a window, for this rank's cells. Each cell's result depends only on its own
// samples, so it is the same on any number of ranks.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "millrace/values.hpp"
#include "proto/model/missing.hpp"
#include "proto/streams/stream_definition.hpp"

namespace millrace::client {

// What is missing in a sample, in the form that the loops take. With `includes_nan` there is no second
// marker.
struct Markers {
  double first = proto::gap;
  double second = proto::gap;
  bool includes_nan = false;
};

// A field's values at one step, as floats or doubles.
struct Sample {
  Input values;
  Markers fill;
};

// Copies the sample as doubles, with proto::gap for each missing cell.
void copy_sample(const Sample& sample, std::span<double> target);

class Accumulator {
 public:
  Accumulator(proto::Operation operation, bool weighted, std::size_t cells);

  // Samples and weights are added as they are packed. The results stay packed unless `unpack` is set, which a
  // sum and a variance need.
  void set_packing(const proto::Packing& of_samples, const proto::Packing& of_weights, bool unpack);

  // `weights` has one for each cell if the statistic is weighted, with proto::gap where it is missing.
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
  template <class Real, bool NanIsMissing>
  friend struct SampleLoop;

  bool uses_weights() const;
  void weigh_earlier_samples();
  template <class Unpack>
  void finish_with(double fill, double min_valid, Unpack unpack);

  proto::Operation operation_;
  bool takes_root_;  // a standard deviation is accumulated as a variance
  bool weighted_;
  Counts counts_;
  proto::Packing unpacking_;  // of the results
  bool reversed_ = false;     // a negative scale has exchanged minimum and maximum
  double weight_offset_ = 0;  // the weights' scale cancels

  // The sum, the extreme or the last sample; for a variance, the mean. While a mean's steps are of one length
  // this is the plain sum, and `weights_` is not used. In the last sample, NaN is missing and proto::gap
  // stands for a NaN that is not.
  std::vector<double> values_;
  std::vector<std::int32_t> missing_;  // samples in which the cell was missing
  std::vector<double> weights_;        // the sum of the valid samples' weights
  std::vector<double> squares_;        // of a variance: the weighted sum of squared deviations from the mean
};

}  // namespace millrace::client
