#include "server/storage/files/permissions.hpp"

#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <sstream>

namespace millrace::server {
namespace {

constexpr mode_t owner_only = S_IRUSR | S_IWUSR;
constexpr const char* posix_acl = "system.posix_acl_access";

// Empty if the file has none of that name.
std::string extended_attribute(const std::filesystem::path& path, const char* name) {
  std::string value(XATTR_SIZE_MAX, '\0');
  value.resize(static_cast<std::size_t>(
      std::max<ssize_t>(0, ::getxattr(path.c_str(), name, value.data(), value.size()))));
  return value;
}

// Only root may give a file away. Returns whether the file has the original's group.
bool take_owners(const Descriptor& created, const struct stat& original) {
  int result = ::fchown(created.number(), original.st_uid, original.st_gid);
  if (result != 0) {
    result = ::fchown(created.number(), static_cast<uid_t>(-1), original.st_gid);
  }
  struct stat status {};
  return result == 0 || (::fstat(created.number(), &status) == 0 && status.st_gid == original.st_gid);
}

// In another group, users move between the classes "group" and "others". So each gets what both had.
mode_t for_another_group(mode_t mode) {
  const mode_t common = mode & (mode >> 3U) & S_IRWXO;
  return (mode & S_IRWXU) | (common << 3U) | common;
}

void copy_permissions(const std::filesystem::path& original, const Descriptor& created) {
  struct stat status {};
  if (::stat(original.c_str(), &status) != 0) {
    return;
  }
  const bool same_group = take_owners(created, status);
  for (const char* name : {posix_acl, "system.nfs4_acl"}) {
    const std::string list = extended_attribute(original, name);
    if (list.empty()) {
      continue;
    }
    // A list sets the mode too. Without the list, that mode would be wrong: its group bits are the list's
    // mask.
    const int result = same_group ? ::fsetxattr(created.number(), name, list.data(), list.size(), 0) : -1;
    if (result == 0 && (status.st_mode & owner_only) != owner_only) {
      ::fchmod(created.number(), (status.st_mode & 0777) | owner_only);
    }
    return;
  }
  // The directory's default list would come into force with the mode.
  const int removed = ::fremovexattr(created.number(), posix_acl);
  if (removed == 0 || errno == ENODATA || errno == EOPNOTSUPP) {
    const mode_t mode = (status.st_mode & 0777) | owner_only;
    ::fchmod(created.number(), same_group ? mode : for_another_group(mode));
  }
}

}  // namespace

// A directory's default access control list takes the place of the umask.
Permissions Permissions::for_new(const std::filesystem::path& directory, std::optional<mode_t> umask,
                                 mode_t most) {
  Permissions permissions;
  permissions.overrides_own_umask_ =
      umask && extended_attribute(directory, "system.posix_acl_default").empty();
  permissions.mode_ = permissions.overrides_own_umask_ ? (most & ~umask.value_or(0)) | owner_only : most;
  return permissions;
}

Permissions Permissions::like(std::filesystem::path original) {
  Permissions permissions;
  permissions.original_ = std::move(original);
  permissions.mode_ = owner_only;
  return permissions;
}

void Permissions::give_to(const Descriptor& created) const {
  struct stat status {};
  if (!original_.empty()) {
    copy_permissions(original_, created);
  } else if (overrides_own_umask_ && ::fstat(created.number(), &status) == 0 &&
             (status.st_mode & 0777) != mode_) {
    ::fchmod(created.number(), (status.st_mode & S_ISGID) | mode_);
  }
}

void copy_user_attributes(const Descriptor& from, const Descriptor& to) {
  std::string names(XATTR_LIST_MAX, '\0');
  names.resize(static_cast<std::size_t>(
      std::max<ssize_t>(0, ::flistxattr(from.number(), names.data(), names.size()))));
  std::istringstream list(names);
  for (std::string name; std::getline(list, name, '\0');) {
    if (name.starts_with("user.")) {
      const std::string value = extended_attribute(from.link(), name.c_str());
      ::fsetxattr(to.number(), name.c_str(), value.data(), value.size(), 0);
    }
  }
}

}  // namespace millrace::server
