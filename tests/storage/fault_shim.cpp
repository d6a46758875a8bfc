#undef _FORTIFY_SOURCE  // it would define the same functions inline

#include "fault_shim.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <filesystem>
#include <string>

namespace millrace::test {
namespace {

// Only the thread that does the storage work is watched.
struct Watch {
  const char* directory = nullptr;
  Fault fault;
  Calls calls;
};
thread_local Watch watch;

std::string path_of(int descriptor) {
  std::error_code error;
  return std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), error);
}

bool is_watched(const char* path) {
  std::error_code error;
  return watch.directory != nullptr &&
         std::filesystem::weakly_canonical(path, error).native().starts_with(watch.directory);
}

bool is_watched(int descriptor) {
  return watch.directory != nullptr && path_of(descriptor).starts_with(watch.directory);
}

template <class Subject, class Result, class... Parameters>
Result forward(const char* name, Subject subject, Result (*real)(Parameters...),
               std::type_identity_t<Parameters>... arguments) {
  const int saved = errno;
  const bool watched = is_watched(subject);
  if (watched) {
    ++watch.calls.all;
  }
  if (watched && watch.calls.all >= watch.fault.first && watch.calls.all <= watch.fault.last) {
    watch.calls.failed = watch.calls.failed != nullptr ? watch.calls.failed : name;
    errno = EIO;
    return -1;
  }
  errno = saved;
  return real(arguments...);
}

template <class Function>
Function* next(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

ssize_t count_write(int descriptor, ssize_t result) {
  if (result > 0 && is_watched(descriptor)) {
    ++watch.calls.writes;
    watch.calls.bytes_written += static_cast<std::uint64_t>(result);
    watch.calls.largest_write = std::max(watch.calls.largest_write, static_cast<std::uint64_t>(result));
  }
  return result;
}

ssize_t damaging_write(int descriptor, const void* bytes, size_t count, off_t offset) {
  std::string copy(static_cast<const char*>(bytes), count);
  copy[count / 2] ^= 0x55;
  return ::syscall(SYS_pwrite64, descriptor, copy.data(), count, offset);
}

bool is_damaged(int descriptor) {
  return watch.fault.damaging && is_watched(descriptor);
}

// On a local disk no test can tell, and waiting for it would take much of their time.
int sync_unless_local(int descriptor) {
  struct statfs system {};
  const bool remote = ::fstatfs(descriptor, &system) == 0 && system.f_type == FUSE_SUPER_MAGIC;
  return remote ? static_cast<int>(::syscall(SYS_fsync, descriptor)) : 0;
}

int real_open(const char* path, int flags, mode_t mode) {
  return ::openat(AT_FDCWD, path, flags, mode);
}

}  // namespace

void watch_calls(const char* directory, const Fault& fault) {
  watch = {.directory = directory, .fault = fault};
}

Calls stop_watching() {
  watch.directory = nullptr;
  return watch.calls;
}

// NOLINTBEGIN: the C library sets the form of what follows.
#define FORWARD(name, subject, ...) forward(#name, subject, next(::name, #name), subject, __VA_ARGS__)
#pragma GCC visibility push(default)
extern "C" {

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return forward("open", path, real_open, path, flags, mode);
}
[[gnu::alias("open")]] int open64(const char* path, int flags, ...);
ssize_t write(int file, const void* bytes, size_t count) {
  return count_write(file, FORWARD(write, file, bytes, count));
}
ssize_t pwrite(int file, const void* bytes, size_t count, off_t offset) {
  return is_damaged(file) ? damaging_write(file, bytes, count, offset)
                          : count_write(file, FORWARD(pwrite, file, bytes, count, offset));
}
ssize_t pwrite64(int file, const void* bytes, size_t count, off64_t offset) {
  return is_damaged(file) ? damaging_write(file, bytes, count, offset)
                          : count_write(file, FORWARD(pwrite64, file, bytes, count, offset));
}
ssize_t pwritev(int file, const iovec* parts, int count, off_t offset) {
  return count_write(file, FORWARD(pwritev, file, parts, count, offset));
}
ssize_t pread(int file, void* bytes, size_t count, off_t offset) {
  return FORWARD(pread, file, bytes, count, offset);
}
ssize_t pread64(int file, void* bytes, size_t count, off64_t offset) {
  return FORWARD(pread64, file, bytes, count, offset);
}
ssize_t sendfile(int to, int from, off_t* offset, size_t count) noexcept {
  return FORWARD(sendfile, to, from, offset, count);
}
int fallocate(int file, int mode, off_t offset, off_t count) {
  return FORWARD(fallocate, file, mode, offset, count);
}
int ftruncate(int file, off_t size) noexcept {
  return FORWARD(ftruncate, file, size);
}
[[gnu::alias("sendfile")]] ssize_t sendfile64(int to, int from, off64_t* offset, size_t count) noexcept;
[[gnu::alias("fallocate")]] int fallocate64(int file, int mode, off64_t offset, off64_t count);
[[gnu::alias("ftruncate")]] int ftruncate64(int file, off64_t size) noexcept;
int rename(const char* from, const char* to) noexcept {
  return FORWARD(rename, from, to);
}
int fsync(int file) {
  if (is_watched(file)) {
    ++(path_of(file) == watch.directory ? watch.calls.directory_syncs : watch.calls.file_syncs);
    if (watch.fault.every_sync) {
      errno = EIO;
      return -1;
    }
  }
  return forward("fsync", file, sync_unless_local, file);
}
}
#pragma GCC visibility pop
// NOLINTEND

}  // namespace millrace::test
