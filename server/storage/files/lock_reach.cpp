#include "server/storage/files/lock_reach.hpp"

#include <algorithm>
#include <array>

#include "proto/base/errors.hpp"
#include "server/storage/files/mount.hpp"

namespace millrace::server {
namespace {

// Only one kernel at a time mounts these.
constexpr auto types_of_one_node = std::to_array<std::string_view>(
    {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "ramfs", "overlay"});

constexpr auto types_with_shared_locks =
    std::to_array<std::string_view>({"gpfs", "ceph", "fuse.glusterfs", moosefs_type});

}  // namespace

bool locks_reach_all_nodes(std::string_view type, std::string_view options) {
  const auto has = [all = proto::concat(",", options, ",")](std::string_view option) {
    return all.find(proto::concat(",", option, ",")) != std::string::npos;
  };
  if (type == "lustre") {
    return has("flock");
  }
  if (type == "nfs" || type == "nfs4") {
    return !has("nolock") && !has("local_lock=all") && !has("local_lock=posix");
  }
  return std::ranges::count(types_of_one_node, type) + std::ranges::count(types_with_shared_locks, type) > 0;
}

bool locks_reach_all_nodes(const Descriptor& file) {
  const Mount mount = mount_of(file);
  return locks_reach_all_nodes(mount.type, mount.options);
}

}  // namespace millrace::server
