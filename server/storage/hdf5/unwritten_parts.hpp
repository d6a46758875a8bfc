// The parts of new uncompressed chunks that no values have been written to. HDF5 takes all of an allocated
// chunk for values, also what lies beyond the variable's extent. So these parts get the fill value before
// the chunk is read or the file is flushed, and no earlier, because values may still come for them.
#pragma once

#include <map>
#include <span>

#include "server/storage/hdf5/file/crash_safe_io.hpp"
#include "server/storage/hdf5/geometry/boxes.hpp"
#include "server/storage/hdf5/geometry/catalog.hpp"

namespace millrace::server::hdf5 {

// The part of a chunk that its variable can ever reach. Unwritten parts are counted in the elements of this
// box.
Box reachable_part(const StoredVariable& stored, const proto::Shape& chunk_start);

// Aggregator 0 keeps the list and does the filling. A chunk is named by its address. Nothing here is
// collective.
class UnwrittenParts {
 public:
  explicit UnwrittenParts(const Catalog& catalog) : catalog_(catalog) {}

  void note_allocated(proto::VariableId variable, const proto::Shape& start, std::uint64_t address);
  void note_written(proto::VariableId variable, std::uint64_t address, std::span<const proto::Range> runs);

  // Whether the list has reached its limit on memory. The caller then fills all parts.
  bool is_full() const;

  void fill_chunk(CrashSafeIo& io, proto::VariableId variable, std::uint64_t address);
  void fill_variable(CrashSafeIo& io, proto::VariableId variable);
  void fill_all(CrashSafeIo& io);

 private:
  struct Chunk {
    proto::Shape reachable;
    RangeSet written;
  };
  using Chunks = std::map<std::pair<proto::VariableId, std::uint64_t>, Chunk>;

  Chunks::iterator fill(CrashSafeIo& io, Chunks::iterator chunk);
  Chunks::iterator forget(Chunks::iterator chunk);

  const Catalog& catalog_;
  Chunks chunks_;           // those that have unwritten parts
  std::size_t ranges_ = 0;  // in all of them
};

}  // namespace millrace::server::hdf5
