#include "proto/resident/page_cache.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <utility>

namespace millrace::proto {

std::optional<FileVersion> version_of(int descriptor) {
  struct stat status {};
  if (::fstat(descriptor, &status) != 0) {
    return std::nullopt;
  }
  return FileVersion{
      .device = status.st_dev,
      .inode = status.st_ino,
      .size = static_cast<std::uint64_t>(status.st_size),
      .modified_ns = status.st_mtim.tv_sec % (1LL << 32) * 1'000'000'000 + status.st_mtim.tv_nsec};
}

// To any other user, mincore reports every page as resident.
bool is_resident(int descriptor, std::uint64_t begin) {
  constexpr std::size_t most_samples = 64;
  struct stat status {};
  const std::string link = "/proc/self/fd/" + std::to_string(descriptor);
  if (::fstat(descriptor, &status) != 0 || std::cmp_less_equal(status.st_size, begin) ||
      (status.st_uid != ::geteuid() && ::faccessat(AT_FDCWD, link.c_str(), W_OK, AT_EACCESS) != 0)) {
    return false;
  }
  const auto size = static_cast<std::size_t>(status.st_size);
  void* const mapped = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0);
  if (mapped == MAP_FAILED) {
    return false;
  }
  const std::size_t page_bytes = ::getpagesize();
  const std::size_t first = begin / page_bytes;
  const std::size_t pages = (size - 1) / page_bytes + 1 - first;
  const std::size_t samples = std::min(pages, most_samples);
  bool resident = true;
  for (std::size_t sample = 1; resident && sample <= samples; ++sample) {
    unsigned char state = 0;
    char* const page = static_cast<char*>(mapped) + (first + pages * sample / samples - 1) * page_bytes;
    resident = ::mincore(page, 1, &state) == 0 && (state & 1U) != 0;
  }
  ::munmap(mapped, size);
  return resident;
}

}  // namespace millrace::proto
