#include "proto/paths/name_cache.hpp"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <tuple>

namespace millrace::proto {

// Lustre and GPFS remove a changed name from every node's cache, and a local file system has only one node.
bool keeps_names_for_a_time(const std::filesystem::path& directory) {
  struct statfs system {};
  return ::statfs(directory.c_str(), &system) == 0 &&
         (system.f_type == FUSE_SUPER_MAGIC || system.f_type == NFS_SUPER_MAGIC);
}

void renew_entry(const std::filesystem::path& path) {
  // GlusterFS's client answers a lookup from a cache of its own, which only a listing renews.
  std::error_code error;
  std::filesystem::directory_iterator entry(path.parent_path(), error);
  while (!error && entry != std::filesystem::directory_iterator() &&
         entry->path().filename() != path.filename()) {
    entry.increment(error);
  }
  // The kernel looks a name up afresh before it makes a link there. This link always fails, because its
  // source is a directory.
  std::ignore = ::link(path.parent_path().c_str(), path.c_str());
}

}  // namespace millrace::proto
