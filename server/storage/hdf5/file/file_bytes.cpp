#include "server/storage/hdf5/file/file_bytes.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "server/storage/files/caching.hpp"

namespace millrace::server::hdf5 {

int FileBytes::read(std::uint64_t address, std::span<std::byte> bytes) const {
  bool refreshed = false;
  while (!bytes.empty()) {
    const ssize_t got = ::pread(file_.number(), bytes.data(), bytes.size(), static_cast<off_t>(address));
    if (got > 0) {
      address += static_cast<std::uint64_t>(got);
      bytes = bytes.subspan(static_cast<std::size_t>(got));
    } else if (got < 0) {
      if (errno != EINTR) {
        return errno;
      }
    } else if (address >= size_) {
      std::ranges::fill(bytes, std::byte{0});
      break;
    } else if (refreshed) {
      return ENODATA;
    } else {
      refreshed = true;
      drop_cache(file_);  // the node may have cached an older, smaller size of the file
    }
  }
  return 0;
}

int FileBytes::write(std::uint64_t address, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t done = ::pwrite(file_.number(), bytes.data(), bytes.size(), static_cast<off_t>(address));
    if (done > 0) {
      address += static_cast<std::uint64_t>(done);
      bytes = bytes.subspan(static_cast<std::size_t>(done));
    } else if (done == 0 || errno != EINTR) {
      return done == 0 ? EIO : errno;
    }
  }
  return 0;
}

int FileBytes::resize(std::uint64_t size) {
  int result = 0;
  do {
    result = ::ftruncate(file_.number(), static_cast<off_t>(size));
  } while (result != 0 && errno == EINTR);
  if (result != 0) {
    return errno;
  }
  size_ = size;
  return 0;
}

// NFS and FUSE report the failure of a queued write when any copy of the descriptor is closed.
void FileBytes::check_writes(const std::string& name) const {
  const int copy = ::fcntl(file_.number(), F_DUPFD_CLOEXEC, 0);
  check_system(copy, "write", name);
  check_system(::close(copy), "write", name);
}

void FileBytes::note_changed_elsewhere(std::uint64_t size) {
  size_ = size;
  stale_ = true;
}

void FileBytes::revalidate() {
  if (stale_) {
    stale_ = false;
    drop_cache(file_);
  }
}

}  // namespace millrace::server::hdf5
