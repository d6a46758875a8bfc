// What a benchmark writes.
#pragma once

#include <chrono>
#include <filesystem>
#include <optional>

#include "launch/tools/ranks/output_schema.hpp"

namespace millrace::launch {

enum class Field : std::uint8_t { ramp, smooth };

struct BenchRequest {
  std::filesystem::path output = "millrace-bench.nc";
  std::filesystem::path like;
  DecompositionRequest decomposition;
  Encoding encoding;
  std::optional<proto::Shape> shape;
  std::optional<std::uint32_t> variables;
  std::optional<Type> type;
  std::uint32_t frames = 10;
  std::uint32_t processes = 0;
  Field field = Field::ramp;
  std::chrono::milliseconds compute{0};
  bool read = false;
  bool keep = false;
  bool json = false;
};

// --decomp, --shape, --vars, --type and --like
std::vector<Option> variable_options(BenchRequest& request);

struct Workload {
  const BenchRequest& request;
  Choice choice;
  proto::Schema schema{Format::cdf5};
  Assignment assignment;
  bool replaces_output = false;  // if not, a file that appears there during the run is an error

  const Distribution& distribution(std::size_t variable) const {
    return assignment.distributions[assignment.of_array[variable]];
  }

  // Strings are defined and left unwritten.
  bool writes(std::size_t variable, std::uint64_t record) const {
    return record < record_count(schema, variable) && variable_bytes(schema, variable) > 0;
  }
};

Workload make_workload(const BenchRequest& request, Service& service);

}  // namespace millrace::launch
