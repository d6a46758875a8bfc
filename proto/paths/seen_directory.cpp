#include "proto/paths/seen_directory.hpp"

#include <fcntl.h>
#include <sys/stat.h>

namespace millrace::proto {

std::optional<SeenDirectory> see_directory(const std::string& path) {
  struct statx status {};
  if (::statx(AT_FDCWD, path.c_str(), 0, STATX_INO | STATX_BTIME, &status) != 0) {
    return std::nullopt;
  }
  SeenDirectory seen;
  seen.set_path(path);
  seen.set_inode(status.stx_ino);
  if ((status.stx_mask & STATX_BTIME) != 0) {
    seen.set_birth_ns(static_cast<std::uint64_t>(status.stx_btime.tv_sec) * 1'000'000'000 +
                      status.stx_btime.tv_nsec);
  }
  return seen;
}

bool is_seen_here(const SeenDirectory& directory) {
  const std::optional<SeenDirectory> here = see_directory(directory.path());
  return here && here->inode() == directory.inode() &&
         (here->birth_ns() == directory.birth_ns() || here->birth_ns() == 0 || directory.birth_ns() == 0);
}

}  // namespace millrace::proto
