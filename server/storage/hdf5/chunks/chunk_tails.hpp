// The tail of a confirmed, uncompressed chunk is what lies beyond the confirmed extent. New records overwrite
// its fill values in place, so the journal saves those first. Otherwise records that recovery removed would
// be back when the variable grows again.
#pragma once

#include <set>

#include "server/storage/hdf5/chunks/chunk_index.hpp"

namespace millrace::server::hdf5 {

// Gathers what one step overwrites, so that the journal is flushed once. For an aggregator that has the
// metadata. Nothing here is collective.
class ChunkTails {
 public:
  ChunkTails(Netcdf4File& nc_file, ChunkIndex& index) : nc_file_(nc_file), index_(index) {}

  // `touched` counts bytes from the chunk's first.
  void add(proto::VariableId variable, const proto::Shape& start, const ChunkLocation& location,
           proto::Range touched);
  void add(proto::VariableId variable, const proto::Slab& slab);

  // Call it before any of the added bytes is written.
  void preserve();

 private:
  bool may_have_tails(proto::VariableId variable) const;
  void add_small_tails();

  Netcdf4File& nc_file_;
  ChunkIndex& index_;
  std::vector<proto::Range> ranges_;
  std::set<proto::VariableId> variables_;  // that the ranges belong to
};

}  // namespace millrace::server::hdf5
