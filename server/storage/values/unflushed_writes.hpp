// What has been written to a file since all aggregators last flushed it. That may still lie in its writer's
// cache, so no other aggregator may read or overwrite it.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <unordered_set>

#include "proto/base/ids.hpp"
#include "proto/model/shape.hpp"
#include "proto/model/shares.hpp"

namespace millrace::server {

// Each file has one. The queries may give a false positive, which costs a flush, but never a false negative.
class UnflushedWrites {
 public:
  enum class By : std::uint8_t { first_aggregator, any_aggregator };

  // By variable, on every aggregator. A backend notes those whose writes it will have to flush.
  void note_variable(proto::VariableId variable) { variables_.insert(variable); }
  bool has_variable(proto::VariableId variable) const { return variables_.contains(variable); }
  bool has_variables() const { return !variables_.empty(); }

  // By element, on every aggregator, for CrashSafeFile. Each variable has one range for each kind of writer.
  void note_elements(proto::VariableId variable, proto::Range elements, By writer);
  bool has_other_writer(proto::VariableId variable, proto::Range elements, By user) const;
  void clear_elements() { hulls_.clear(); }

  // By byte, on aggregator 0, for a format in which it alone knows the addresses.
  void note_bytes(proto::Range bytes, std::uint32_t writer);
  bool has_other_writer(proto::Range bytes, std::uint32_t aggregator) const;

  // Likewise, the compressed chunks that aggregators other than 0 wrote. Rewriting one frees its bytes, which
  // HDF5 may then use for anything.
  void note_chunk(proto::VariableId variable, const proto::Shape& start);
  bool has_chunk(proto::VariableId variable, const proto::Shape& start) const;

  // Whether the bytes and chunks have reached their limit on memory. The aggregators then flush.
  bool is_full() const;

  // A backend calls this when it has flushed the caches. It clears all that backends note.
  void clear();

 private:
  struct Written {
    std::uint64_t end;
    std::uint32_t writer;
  };

  std::set<proto::VariableId> variables_;
  std::map<std::pair<proto::VariableId, By>, proto::Range> hulls_;
  std::map<std::uint64_t, Written> ranges_;  // by their first byte; they do not overlap
  std::unordered_set<std::uint64_t> chunks_;
};

}  // namespace millrace::server
