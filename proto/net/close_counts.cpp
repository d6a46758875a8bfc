#include "proto/net/close_counts.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <utility>

#include "proto/base/errors.hpp"

namespace millrace::proto {
namespace {

constexpr const char* counts_file_name = "millrace-close-counts";

}  // namespace

SharedCloseCounts::SharedCloseCounts() : descriptor_(memfd_create(counts_file_name, MFD_CLOEXEC)) {
  const bool has_file = descriptor_ >= 0 && ftruncate(descriptor_, sizeof(CloseCounts)) == 0;
  void* const memory =
      has_file ? mmap(nullptr, sizeof(CloseCounts), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, 0)
               : MAP_FAILED;
  if (memory != MAP_FAILED) {
    counts_ = new (memory) CloseCounts;
  } else if (descriptor_ >= 0) {
    close(std::exchange(descriptor_, -1));
  }
}

SharedCloseCounts::~SharedCloseCounts() {
  if (descriptor_ >= 0) {
    munmap(counts_, sizeof(CloseCounts));
    close(descriptor_);
  }
}

const CloseCounts* map_close_counts(const Address& aggregator) {
  const std::string path = concat("/proc/", aggregator.pid, "/fd/", aggregator.counts_descriptor);
  std::error_code ignored;
  if (!std::filesystem::read_symlink(path, ignored)
           .string()
           .starts_with(concat("/memfd:", counts_file_name))) {
    return nullptr;
  }
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) {
    return nullptr;
  }
  const void* const memory = mmap(nullptr, sizeof(CloseCounts), PROT_READ, MAP_SHARED, descriptor, 0);
  close(descriptor);
  return memory == MAP_FAILED ? nullptr : static_cast<const CloseCounts*>(memory);
}

}  // namespace millrace::proto
