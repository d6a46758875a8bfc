// The definitions that each file of a stream has, and the values in it that do not change with time. Both are
// worked out and checked once, before any file is touched.
#pragma once

#include <span>

#include "clientlib/streams/output_grids.hpp"

namespace millrace::client {

// Global attributes with what the dimensions do not show. A restart adds to a file only if they are the same.
constexpr std::string_view windows_attribute = "millrace_windows";
constexpr std::string_view cells_attribute = "millrace_cells";
constexpr std::string_view weights_attribute = "millrace_weights";

// One entry of a stream's `fields`.
struct OutputVariable {
  const proto::StreamVariable& definition;
  const ModelVariable& source;
  const ModelVariable* weight;  // null unless it is weighted
  const OutputGrid& grid;
  std::optional<Accumulator> accumulator;  // empty for a static field
};

struct TimeAxis {
  std::string units;
  std::string calendar;
};

struct FileContents {
  // A coordinate, or this rank's part of a static field, cut to the stream's region.
  struct Constant {
    proto::VariableId id{};
    const ModelVariable* source = nullptr;
    const OutputGrid* grid = nullptr;  // null for a coordinate
    std::vector<std::size_t> places;   // of a coordinate's values
  };

  struct Result {
    proto::VariableId id{};
    OutputVariable* output = nullptr;
  };

  proto::Schema schema;
  std::vector<Constant> constants;
  std::vector<Result> results;
  const detail::Regridding* regridding = nullptr;
};

// Collective. `outputs` are those of the stream that go into this file. An Error names the stream file's
// line.
FileContents plan_contents(const proto::StreamDefinition& stream, std::span<OutputVariable> outputs,
                           const ModelVariables& model, OutputGrids& grids, const TimeAxis& axis);

}  // namespace millrace::client
