// A directory as one process sees it, so that a model and its server can tell whether they mean the same one.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "proto/base/fields.hpp"

namespace millrace::proto {

struct SeenDirectory {
  std::string path;  // absolute; empty if there is nothing to compare
  std::uint64_t inode = 0;
  std::uint64_t birth_ns = 0;  // 0 if unknown. The roots of file systems of one kind share an inode number

  MILLRACE_FIELDS(path, inode, birth_ns)
};

// Nothing if this process finds nothing there.
std::optional<SeenDirectory> see_directory(const std::string& path);

// Whether this process finds that same directory at its path.
bool is_seen_here(const SeenDirectory& directory);

}  // namespace millrace::proto
