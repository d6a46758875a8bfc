// Finds and allocates the places of chunks in HDF5's index, without moving the chunks' bytes.
#pragma once

#include <array>
#include <unordered_map>

#include "server/storage/hdf5/netcdf4_file.hpp"

namespace millrace::server::hdf5 {

struct ChunkLocation {
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;  // 0 if the chunk was never stored
  std::uint32_t skipped_filters = 0;
  std::array<char, 8> fill{};  // the value of each element of a chunk that was never stored
};

// For an aggregator that has the metadata. Nothing here is collective. A chunk is named by its first element,
// and a contiguous variable counts as one chunk.
class ChunkIndex {
 public:
  explicit ChunkIndex(Netcdf4File& nc_file) : nc_file_(nc_file) {}

  // The chunk must overlap the variable's extent.
  ChunkLocation find(proto::VariableId variable, const proto::Shape& start);

  // As find(), for an uncompressed chunk that is about to be written. An absent one is allocated, as one
  // gap.
  ChunkLocation find_or_allocate(proto::VariableId variable, const proto::Shape& start);

  // The address at which a compressed chunk's `bytes` are to be stored by aggregator `writer`. The chunk
  // gives up its former place.
  std::uint64_t allocate(proto::VariableId variable, const proto::Shape& start, std::uint64_t bytes,
                         std::uint32_t writer);

 private:
  // The locations of consecutive chunks of one variable.
  struct Neighbours {
    std::uint64_t first = 0;
    std::vector<ChunkLocation> locations;
  };

  std::optional<ChunkLocation> look_up(proto::VariableId variable, const proto::Shape& start);
  std::optional<ChunkLocation> look_up_with_neighbours(proto::VariableId variable, const proto::Shape& start);
  ChunkLocation confirm_absent(proto::VariableId variable, const proto::Shape& start);
  std::uint64_t insert(proto::VariableId variable, const proto::Shape& start, std::uint64_t bytes,
                       proto::Range old, std::uint32_t writer);

  Netcdf4File& nc_file_;
  std::unordered_map<proto::VariableId, Neighbours> remembered_;  // in a file that is only read
  std::uint64_t opening_ = 0;                                     // File::openings() when they were found
};

}  // namespace millrace::server::hdf5
