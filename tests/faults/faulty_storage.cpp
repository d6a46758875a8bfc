// Preloaded into a server. Writes and flushes of a file whose name holds ".nc" go wrong while its directory
// holds a file named for the fault: "stall", "fail-write" or "fail-flush". A stall that bites leaves
// "stalled".
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string>

namespace {

bool strikes(int descriptor, const char* fault) {
  std::error_code ignored;
  const auto path = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), ignored);
  if (path.filename().string().find(".nc") == std::string::npos) {
    return false;
  }
  const auto directory = path.parent_path();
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
