#include "server/storage/files/name_cache.hpp"

#include <functional>

#include "proto/paths/name_cache.hpp"

namespace millrace::server {
namespace {

namespace fs = std::filesystem;
using proto::keeps_names_for_a_time;
using proto::renew_entry;

constexpr std::size_t most_used_names = 1U << 16;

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
