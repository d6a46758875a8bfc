#include "server/storage/files/name_cache.hpp"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <functional>
#include <tuple>

namespace millrace::server {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_used_names = 1U << 16;

// Lustre and GPFS remove a changed name from every node's cache, and a local file system has only one node.
bool keeps_names_for_a_time(const fs::path& directory) {
  struct statfs system {};
  return ::statfs(directory.c_str(), &system) == 0 &&
         (system.f_type == FUSE_SUPER_MAGIC || system.f_type == NFS_SUPER_MAGIC);
}

void renew_entry(const fs::path& path) {
  // GlusterFS's client answers a lookup from a cache of its own, which only a listing renews.
  std::error_code error;
  fs::directory_iterator entry(path.parent_path(), error);
  while (!error && entry != fs::directory_iterator() && entry->path().filename() != path.filename()) {
    entry.increment(error);
  }
  // The kernel looks a name up afresh before it makes a link there. This link always fails, because its
  // source is a directory.
  std::ignore = ::link(path.parent_path().c_str(), path.c_str());
}

// Visits, from the root down, each leading part of the path whose last name this node may have cached.
void for_each_cached_entry(const fs::path& path, const std::function<void(const fs::path&)>& visit) {
  fs::path part = path.root_path();
  for (const fs::path& name : path.relative_path()) {
    const bool may_be_stale = keeps_names_for_a_time(part);
    part /= name;
    if (may_be_stale && name != "." && name != "..") {
      visit(part);
    }
  }
}

}  // namespace

bool renew_names(const fs::path& path) {
  for_each_cached_entry(path, renew_entry);
  return keeps_names_for_a_time(path.parent_path());
}

void UsedNames::renew(const fs::path& path) {
  if (hashes_.size() >= most_used_names) {
    hashes_.clear();
    renew_names(path);
  }
  for_each_cached_entry(path, [this](const fs::path& part) {
    const bool is_new = hashes_.insert(hash_value(part)).second;
    if (!is_new) {
      renew_entry(part);
    }
  });
}

}  // namespace millrace::server
