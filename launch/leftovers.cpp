#include "launch/leftovers.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace millrace::launch {

Leftovers::~Leftovers() {
  if (claimed_[0] && claimed_[0] == identity()) {
    ::unlink(partial_.c_str());
  }
}

std::optional<Leftovers::Identity> Leftovers::identity() const {
  struct statx status {};
  if (::statx(AT_FDCWD, partial_.c_str(), AT_STATX_FORCE_SYNC, STATX_INO | STATX_BTIME, &status) != 0) {
    return std::nullopt;
  }
  return Identity{
      .inode = status.stx_ino, .born_s = status.stx_btime.tv_sec, .born_ns = status.stx_btime.tv_nsec};
}

}  // namespace millrace::launch
