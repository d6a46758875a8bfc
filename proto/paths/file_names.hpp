// How processes on different nodes tell that they may mean the same file, and that it has not changed.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>

#include "proto/base/hashing.hpp"

namespace millrace::proto {

// Stands for the last part of a path. The directory is left out, because it has many spellings and the file
// may not exist yet. So two files of one name are taken for the same, which only makes somebody wait.
using NameHash = std::uint64_t;

inline NameHash name_hash(const char* path) {
  const char* const slash = std::strrchr(path, '/');
  return hash_of_bytes(slash == nullptr ? path : slash + 1);
}

// A hash of the file's number, size, mode and times, as its file system's servers have them now. It is 0 if
// the file cannot be examined.
std::uint64_t file_stamp(const std::string& path);

}  // namespace millrace::proto
