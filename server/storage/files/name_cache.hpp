// Refreshes a node's cache of file names. With a stale cache, a path leads to where it led before another
// node renamed, removed or replaced a part of it. Nothing here is collective.
#pragma once

#include <filesystem>
#include <unordered_set>

namespace millrace::server {

// Makes this node look up each part of the absolute path again, where that part is on NFS or FUSE. It lists
// the directories on the way, so it can take long. Returns whether the last part is on NFS or FUSE.
bool renew_names(const std::filesystem::path& path);

// The names that this process has made its node look up on such file systems.
class UsedNames {
 public:
  // Looks up again those parts of the path that an earlier call has seen.
  void renew(const std::filesystem::path& path);

 private:
  std::unordered_set<std::size_t> hashes_;
};

}  // namespace millrace::server
