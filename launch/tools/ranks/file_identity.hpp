// Tells a file that a command made from one that another process has put under the same name since.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <optional>

namespace millrace::launch {

// A removed file's inode number is soon used again, so the time of birth counts too, where it is kept.
struct FileIdentity {
  std::uint64_t inode = 0;
  std::int64_t born_s = 0;
  std::uint32_t born_ns = 0;

  bool operator==(const FileIdentity&) const = default;
};

// Empty if there is no such file. A symbolic link is not followed.
inline std::optional<FileIdentity> identity_of(const std::filesystem::path& path) {
  struct statx status {};
  if (::statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME, &status) != 0) {
    return std::nullopt;
  }
  const statx_timestamp born = (status.stx_mask & STATX_BTIME) != 0 ? status.stx_btime : statx_timestamp{};
  return FileIdentity{.inode = status.stx_ino, .born_s = born.tv_sec, .born_ns = born.tv_nsec};
}

}  // namespace millrace::launch
