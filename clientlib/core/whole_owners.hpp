// Chooses the aggregator that receives a small record, which is sent whole instead of being cut into shares.
#pragma once

#include <vector>

#include "proto/model/schema.hpp"

namespace millrace::client {

// The choice depends only on what the ranks agree on, so every rank makes the same one. It estimates the
// record's place in the file, and picks the aggregator that would store it there. If the estimate is wrong,
// the aggregators pass the values on.
class WholeOwners {
 public:
  // A stripe size of 0 means 1 MiB.
  WholeOwners(proto::FileId file, std::uint32_t aggregators, std::uint64_t stripe_size);

  std::uint32_t of(const proto::Schema& schema, proto::VariableId variable, std::uint64_t record);

 private:
  proto::FileId file_;
  std::uint32_t aggregators_;
  std::uint64_t stripe_size_;
  // The offset of each variable's middle, among the fixed-size variables or within a record.
  std::vector<std::uint64_t> middles_;
  std::uint64_t fixed_bytes_ = 0;
  std::uint64_t record_bytes_ = 0;
};

}  // namespace millrace::client
