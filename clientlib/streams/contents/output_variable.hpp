// One entry of a stream's `fields`, bound to the model.
#pragma once

#include "clientlib/streams/output_grids.hpp"
#include "proto/streams/stream_clock.hpp"

namespace millrace::client {

// The statistic that a field's `of` names, over its window that is under way.
struct InnerWindow {
  std::unique_ptr<const proto::StreamDefinition> windows;
  proto::StreamClock clock;
  Accumulator accumulator;
};

struct OutputVariable {
  const proto::StreamVariable& definition;
  const ModelVariable& source;
  const ModelVariable* weight;  // null unless it is weighted
  const OutputGrid& grid;
  std::optional<Accumulator> accumulator;  // empty for a static field
  std::optional<InnerWindow> inner;

  // In words, what `levels` and `of` make of the model's samples; or nothing.
  std::string sampling;

  Accumulator& first_accumulator() { return inner ? inner->accumulator : *accumulator; }
  const ModelGrid& model_grid() const {
    return *(source.original != nullptr ? source.original : &source)->grid;
  }

  bool has_samples() const {
    return accumulator &&
           (accumulator->counts().samples > 0 || (inner && inner->accumulator.counts().samples > 0));
  }
};

}  // namespace millrace::client
