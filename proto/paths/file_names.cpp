#include "proto/paths/file_names.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "proto/base/errors.hpp"

namespace millrace::proto {

std::uint64_t file_stamp(const std::string& path) {
  struct statx status {};
  if (::statx(AT_FDCWD, path.c_str(), AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &status) != 0) {
    return 0;
  }
  return hash_of_bytes(concat(status.stx_ino, " ", status.stx_size, " ", status.stx_mode, " ",
                              status.stx_mtime.tv_sec, ".", status.stx_mtime.tv_nsec, " ",
                              status.stx_ctime.tv_sec, ".", status.stx_ctime.tv_nsec));
}

}  // namespace millrace::proto
