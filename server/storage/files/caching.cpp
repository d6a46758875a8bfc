#include "server/storage/files/caching.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

namespace millrace::server {

// Any of these calls may be unsupported. The cache probe finds out whether the others are enough.
void drop_cache(const Descriptor& file) {
  // A FUSE client may have a cache of its own. GlusterFS's holds sizes and small files, and forgets them only
  // when this node changes the file. Reserving the first byte is a change that alters no value.
  if (struct statfs system{}; ::fstatfs(file.number(), &system) == 0 && system.f_type == FUSE_SUPER_MAGIC) {
    ::fallocate(file.number(), FALLOC_FL_KEEP_SIZE, 0, 1);
  }
  struct statx status {};
  ::statx(file.number(), "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_SIZE | STATX_MTIME, &status);
  ::posix_fadvise(file.number(), 0, 0, POSIX_FADV_DONTNEED);
}

}  // namespace millrace::server
