// The definitions that each file of a stream has, and the values in it that do not change with time. Both are
// worked out and checked once, before any file is touched.
#pragma once

#include <span>

#include "clientlib/streams/contents/output_variable.hpp"

namespace millrace::client {

// Global attributes with what the dimensions do not show. A restart adds to a file only if they are the same.
constexpr std::string_view windows_attribute = "millrace_windows";
constexpr std::string_view cells_attribute = "millrace_cells";
constexpr std::string_view weights_attribute = "millrace_weights";

// Likewise of a variable: its OutputVariable::sampling.
constexpr std::string_view samples_attribute = "millrace_samples";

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

  // A coordinate that the stream file gives.
  struct Literal {
    proto::VariableId id{};
    std::string bytes;
  };

  struct Result {
    proto::VariableId id{};
    OutputVariable* output = nullptr;
  };

  proto::Schema schema;
  std::vector<Constant> constants;
  std::vector<Literal> literals;
  std::vector<Result> results;
  const detail::Regridding* regridding = nullptr;
};

// Collective. `outputs` are those of the stream that go into this file. An Error names the stream file's
// line.
FileContents plan_contents(const proto::StreamDefinition& stream, std::span<OutputVariable> outputs,
                           const ModelVariables& model, OutputGrids& grids, const TimeAxis& axis);

}  // namespace millrace::client
