// Groups the records that are to be read ahead into a few calls.
#pragma once

#include "clientlib/core/states.hpp"

namespace millrace::detail {

// The bytes that one record takes in the read cache. The first call for a decomposition waits until every
// rank has made it.
std::uint64_t cost_of(DecompositionState& map, Type type);

// Whether the decomposition covers one index of the variable's first dimension, and not all of it. For
// reading ahead, those indices are its records even if the dimension is fixed.
bool is_read_by_records(const proto::Schema& schema, proto::VariableId variable,
                        const DecompositionState& map);

// Makes the call of a read, and requests all its pieces into room for the cache. Returns the call's number.
std::uint64_t request_all(const proto::Transfer& read, const DecompositionState& map);

// Whole records of one decomposition and type go into one call, up to about 1 MiB of the file.
class FetchList {
 public:
  // Records that are `in_order` will be read one after another.
  FetchList(FileState& file, bool in_order) : file_(file), in_order_(in_order) {}

  // Adds the record to a call and to the read cache. The caller has checked that the cache has room for it.
  void add(proto::RecordId record, DecompositionState& map, Type read_as);

  // Makes the calls, in the order of their first records.
  void send();

 private:
  struct Planned {
    std::shared_ptr<client::Fetch> fetch;
    const DecompositionState* map;
    Type type;
    std::uint64_t most_records;
  };

  std::uint64_t most_records(DecompositionState& map, Type type) const;

  FileState& file_;
  bool in_order_;
  std::vector<Planned> planned_;
  std::vector<std::size_t> open_;  // indices of the planned calls that can take more records
};

}  // namespace millrace::detail
