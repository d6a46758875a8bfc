// What `millrace copy` will write, and by which way each variable gets there.
#pragma once

#include "launch/tools/ranks/output_schema.hpp"
#include "launch/tools/ranks/regridded_schema.hpp"

namespace millrace::launch {

struct CopyRequest {
  std::filesystem::path input;
  std::filesystem::path output;
  DecompositionRequest decomposition;
  Encoding encoding;
  std::filesystem::path weights;
  std::optional<double> min_area;
  std::optional<double> missing_value;
};

struct CopyPlan {
  const CopyRequest& request;
  const Service& service;
  proto::Schema schema{Format::cdf5};  // the variables to copy, as the original has them
  proto::Schema output{Format::cdf5};
  std::optional<RegriddedSchema> regridded;
  std::vector<std::string> left_out;  // all that the copy will lack, each as a phrase
  Choice choice;
  Assignment assignment;
  std::vector<proto::Shape> deep_chunks;  // for each variable; empty unless it is copied by chunks

  // Whether rank 0 copies the variable alone.
  bool is_whole(std::size_t variable) const;

  // Whether the aggregators regrid the variable from file to file, without the ranks.
  bool bypasses_ranks(std::size_t variable) const;

  // Empty unless the variable is regridded.
  std::optional<detail::SourceLayout> source_layout(std::size_t variable) const;
};

// Reads the input's definitions. Throws if the output cannot hold them.
CopyPlan plan_copy(const CopyRequest& request, Service& service);

}  // namespace millrace::launch
