#include "proto/paths/seen_directory.hpp"

#include <fcntl.h>
#include <sys/stat.h>

namespace millrace::proto {

std::optional<SeenDirectory> see_directory(const std::string& path) {
  struct statx status {};
  if (::statx(AT_FDCWD, path.c_str(), 0, STATX_INO | STATX_BTIME, &status) != 0) {
    return std::nullopt;
  }
  const std::uint64_t birth_ns =
      static_cast<std::uint64_t>(status.stx_btime.tv_sec) * 1'000'000'000 + status.stx_btime.tv_nsec;
  return SeenDirectory{
      .path = path, .inode = status.stx_ino, .birth_ns = (status.stx_mask & STATX_BTIME) != 0 ? birth_ns : 0};
}

bool is_seen_here(const SeenDirectory& directory) {
  const std::optional<SeenDirectory> here = see_directory(directory.path);
  return here && here->inode == directory.inode &&
         (here->birth_ns == directory.birth_ns || here->birth_ns == 0 || directory.birth_ns == 0);
}

}  // namespace millrace::proto
