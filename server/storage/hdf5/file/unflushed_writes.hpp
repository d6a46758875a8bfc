// What each aggregator has written to a file since all of them last flushed it. Those bytes may still lie in
// its node's cache, so no other aggregator may read or overwrite them. Aggregator 0 keeps this list.
#pragma once

#include <cstdint>
#include <map>
#include <unordered_set>

#include "proto/base/ids.hpp"
#include "proto/model/shape.hpp"
#include "proto/model/shares.hpp"

namespace millrace::server::hdf5 {

// The queries may give a false positive, which costs a flush, but never a false negative.
class UnflushedWrites {
 public:
  void note(proto::Range bytes, std::uint32_t writer);
  bool has_other_writer(proto::Range bytes, std::uint32_t aggregator) const;

  // The compressed chunks that aggregators other than 0 wrote. Rewriting one frees its bytes, which HDF5 may
  // then use for anything.
  void note_chunk(proto::VariableId variable, const proto::Shape& start);
  bool has_chunk(proto::VariableId variable, const proto::Shape& start) const;

  // Whether the list has reached its limit on memory. The aggregators then flush.
  bool is_full() const;
  void clear();

 private:
  struct Written {
    std::uint64_t end;
    std::uint32_t writer;
  };

  std::map<std::uint64_t, Written> ranges_;  // by their first byte; they do not overlap
  std::unordered_set<std::uint64_t> chunks_;
};

}  // namespace millrace::server::hdf5
