// Whether a file is resident in this node's page cache, so that reading it waits for no storage.
#pragma once

#include <cstdint>
#include <optional>

namespace millrace::proto {

struct FileVersion {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::uint64_t size = 0;
  std::int64_t modified_ns = 0;

  bool operator==(const FileVersion&) const = default;
};

std::optional<FileVersion> version_of(int descriptor);

// Judges by a sample of the pages from the offset `begin` on. Linux tells that only to a user who owns the
// file or may write it, so any other file counts as not resident.
bool is_resident(int descriptor, std::uint64_t begin);

}  // namespace millrace::proto
