// The values of a file, with fill wherever none was written.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "proto/model/region.hpp"
#include "server/storage/backend/backend.hpp"
#include "server/storage/fill/unflushed_values.hpp"
#include "server/storage/values/written_ranges.hpp"

namespace millrace::server {

// Passes writes on to a backend, and keeps its WrittenRanges. Every function that may write is collective,
// and needs the backend open and defined. Where the nodes have separate caches, such a function first flushes
// values that another aggregator is about to read or overwrite.
class FilledValues {
 public:
  struct Part {
    proto::VariableId variable;
    proto::Region region;
  };

  // What the schema describes now counts as stored.
  FilledValues(const AggregatorGroup& group, Backend& backend, const proto::Schema& schema,
               std::uint64_t scratch_bytes);

  // Call this after the backend's define() has succeeded. Filling stays within the variables and lengths of
  // that moment, so that a file which could not grow can still be finished.
  void note_defined();

  // Call this when the fill value or the encoding of a variable that was never written has changed.
  void reset(proto::VariableId variable) { written_.forget(variable); }

  void expect(std::span<const Part> parts);
  void write(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine);
  void complete(proto::VariableId variable, proto::Range hull);
  void put(proto::VariableId variable, Slabs slabs);

  // These two fill what is about to be read.
  void prepare_read(proto::VariableId variable, proto::Range hull);
  void prepare_get(proto::VariableId variable, const Slabs& slabs);

  void fill_all();

  // Call this once every aggregator has flushed the file and dropped its cache of it.
  void note_flushed_to_peers();

 private:
  std::uint64_t room_for_ranges(proto::VariableId variable) const;
  proto::Range defined_elements(proto::VariableId variable) const;
  proto::Range reach_of(proto::VariableId variable, const Slabs& slabs) const;
  void add_gaps(proto::VariableId variable, proto::Range within, std::vector<Gap>& gaps) const;
  void fill(std::span<const Gap> gaps);
  void fill_within(proto::VariableId variable, proto::Range elements);
  bool is_unflushed(proto::VariableId variable, proto::Range elements) const;
  void flush_to_peers_if(bool needed);

  const AggregatorGroup& group_;
  Backend& backend_;
  const proto::Schema& schema_;
  std::uint64_t scratch_bytes_;
  WrittenRanges written_;
  UnflushedValues written_by_all_;  // written or filled by any aggregator
  UnflushedValues put_by_first_;    // put by aggregator 0
  std::size_t defined_variables_ = 0;
  std::vector<std::uint64_t> defined_lengths_;
};

}  // namespace millrace::server
