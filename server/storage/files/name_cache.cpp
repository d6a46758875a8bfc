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

// Lustre and GPFS take a changed name away from every node, and a local file system has one node.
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
  // The kernel looks a name up afresh before it makes a link there. A link to a directory is never made.
  std::ignore = ::link(path.parent_path().c_str(), path.c_str());
}

void renew_entries_if(const fs::path& path, const std::function<bool(const fs::path&)>& wanted) {
  fs::path part = path.root_path();
  for (const fs::path& name : path.relative_path()) {
    const bool may_be_stale = keeps_names_for_a_time(part);
    part /= name;
    if (may_be_stale && name != "." && name != ".." && wanted(part)) {
      renew_entry(part);
    }
  }
}

}  // namespace

bool renew_names(const fs::path& path) {
  renew_entries_if(path, [](const fs::path&) { return true; });
  return keeps_names_for_a_time(path.parent_path());
}

void UsedNames::renew(const fs::path& path) {
  if (hashes_.size() >= most_used_names) {
    hashes_.clear();
    renew_names(path);
  }
  renew_entries_if(path, [this](const fs::path& part) { return !hashes_.insert(hash_value(part)).second; });
}

}  // namespace millrace::server
