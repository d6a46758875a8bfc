// The list of free space that follows HDF5's own bytes in a file that was appended to. HDF5 ignores it, and
// cuts it off when another program changes the file. docs/internals/storage.md gives its format.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proto/model/shares.hpp"
#include "server/storage/hdf5/file/file_bytes.hpp"

namespace millrace::server::hdf5 {

// A list is valid only at the very end of a file of the size that it records.
struct FreeList {
  std::vector<proto::Range> gaps;  // in ascending order
  std::uint64_t allocated = 0;     // where HDF5's bytes end
  std::uint64_t file_size = 0;

  std::uint64_t stored_bytes() const;
  std::string encode() const;
};

// Returns nothing unless the file ends with a valid list that was written for this `allocated`.
std::optional<FreeList> read_free_list(const FileBytes& file, std::uint64_t allocated);

}  // namespace millrace::server::hdf5
