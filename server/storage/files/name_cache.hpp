// A node keeps the names that it has looked up, and so may follow a path to where it led before another node
// renamed, removed or replaced a part of it. Nothing here is collective.
#pragma once

#include <filesystem>
#include <unordered_set>

namespace millrace::server {

// Makes this node look up each part of the absolute path again, where that part is on NFS or FUSE. It lists
// the directories on the way, so it can take long. Returns whether the last part is on one of them.
bool renew_names(const std::filesystem::path& path);

// The names that this process has made its node look up on such file systems.
class UsedNames {
 public:
  // Renews those parts of the path that it has been given before.
  void renew(const std::filesystem::path& path);

 private:
  std::unordered_set<std::size_t> hashes_;
};

}  // namespace millrace::server
