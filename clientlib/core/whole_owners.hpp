// Which aggregator gets a record that travels whole.
#pragma once

#include <vector>

#include "proto/model/schema.hpp"

namespace millrace::client {

// The choice depends only on what the ranks agree on, so all make the same. It aims at the aggregator that
// will store the record, going by where the format is likely to put it. Where it misses, the aggregators pass
// the values on.
class WholeOwners {
 public:
  // A stripe size of 0 stands for the usual one.
  WholeOwners(proto::FileId file, std::uint32_t aggregators, std::uint64_t stripe_size);

  std::uint32_t of(const proto::Schema& schema, proto::VariableId variable, std::uint64_t record);

 private:
  proto::FileId file_;
  std::uint32_t aggregators_;
  std::uint64_t stripe_size_;
  std::vector<std::uint64_t> middles_;  // of each variable, among the fixed ones or within a record
  std::uint64_t fixed_bytes_ = 0;
  std::uint64_t record_bytes_ = 0;
};

}  // namespace millrace::client
