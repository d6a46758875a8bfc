// Preloaded into a server. Writes and flushes of a file whose name holds ".nc" go wrong while its directory
// holds a file named for the fault: "stall", "fail-write" or "fail-flush". A stall that bites leaves
// "stalled". A file "fail-read-PID" or "fail-open-PID" fails one such call of that process, after letting as
// many pass as it has bytes; it is then removed. A file "slow-PID" delays each write of that process, and
// "slow" delays those of every process a little.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <filesystem>
#include <string>

namespace {

namespace fs = std::filesystem;

bool is_netcdf(const fs::path& path) {
  return path.filename().string().find(".nc") != std::string::npos;
}

bool counts_down(const fs::path& path, const std::string& fault) {
  const fs::path counter = path.parent_path() / (fault + "-" + std::to_string(getpid()));
  std::error_code absent;
  const std::uintmax_t left = file_size(counter, absent);
  if (!absent && left > 0) {
    resize_file(counter, left - 1);
    return false;
  }
  return !absent && remove(counter);
}

bool strikes(int descriptor, const std::string& fault) {
  std::error_code ignored;
  const auto path = fs::read_symlink("/proc/self/fd/" + std::to_string(descriptor), ignored);
  if (!is_netcdf(path)) {
    return false;
  }
  if (fault == "fail-read") {
    return counts_down(path, fault);
  }
  const auto directory = path.parent_path();
  if (fault == "fail-write" && exists(directory / ("slow-" + std::to_string(getpid())), ignored)) {
    usleep(125000);
  }
  if (fault == "fail-write" && exists(directory / "slow", ignored)) {
    usleep(10000);
  }
  while (exists(directory / "stall", ignored)) {
    close(creat((directory / "stalled").c_str(), 0600));
    usleep(10000);
  }
  return exists(directory / fault, ignored);
}

template <class Result, class... Arguments>
Result pass_on(const char* function, const char* fault, int descriptor, Arguments... arguments) {
  const int before = errno;
  if (strikes(descriptor, fault)) {
    errno = EIO;
    return -1;
  }
  errno = before;
  return reinterpret_cast<Result (*)(int, Arguments...)>(dlsym(RTLD_NEXT, function))(descriptor,
                                                                                     arguments...);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int open(const char* path, int flags, ...) {  // NOLINT: the C library sets its form
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  if (is_netcdf(path) && counts_down(path, "fail-open")) {
    errno = EIO;
    return -1;
  }
  return openat(AT_FDCWD, path, flags, mode);
}

[[gnu::alias("open")]] int open64(const char* path, int flags, ...);

ssize_t pread(int descriptor, void* data, size_t bytes, off_t offset) {
  return pass_on<ssize_t>("pread", "fail-read", descriptor, data, bytes, offset);
}

ssize_t pread64(int descriptor, void* data, size_t bytes, off64_t offset) {
  return pass_on<ssize_t>("pread64", "fail-read", descriptor, data, bytes, offset);
}

ssize_t pwrite(int descriptor, const void* data, size_t bytes, off_t offset) {
  return pass_on<ssize_t>("pwrite", "fail-write", descriptor, data, bytes, offset);
}

ssize_t pwrite64(int descriptor, const void* data, size_t bytes, off64_t offset) {
  return pass_on<ssize_t>("pwrite64", "fail-write", descriptor, data, bytes, offset);
}

ssize_t pwritev(int descriptor, const iovec* parts, int count, off_t offset) {
  return pass_on<ssize_t>("pwritev", "fail-write", descriptor, parts, count, offset);
}

int fsync(int descriptor) {
  return pass_on<int>("fsync", "fail-flush", descriptor);
}

int fdatasync(int descriptor) {
  return pass_on<int>("fdatasync", "fail-flush", descriptor);
}
}
#pragma GCC visibility pop
