// Turns the records that are wanted ahead into a few calls.
#pragma once

#include "clientlib/core/states.hpp"

namespace millrace::detail {

// What a record takes of the read cache. The first time, this waits until every rank has made the
// decomposition.
std::uint64_t cost_of(DecompositionState& map, Type type);

// Makes the call of a read, and requests all its pieces into room for the cache. Returns the call's number.
std::uint64_t request_all(const proto::Transfer& read, const DecompositionState& map);

// Whole records of one decomposition and type share a call, up to about a mebibyte of the file.
class FetchList {
 public:
  // Records that are `in_order` will be read one after another.
  FetchList(FileState& file, bool in_order) : file_(file), in_order_(in_order) {}

  // The cache has room for the record, and holds it from now on.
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
  std::vector<std::size_t> open_;  // those that have room for more
};

}  // namespace millrace::detail
