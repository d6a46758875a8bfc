#include "server/transport/staging_window.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/contact.hpp"
#include "proto/errors.hpp"
#include "server/storage/descriptor.hpp"

namespace millrace::server {
namespace {

using namespace proto;

// The buffer is read and written, not mapped: its pages then cost the aggregator no faults and no resident
// memory, and nothing that the rank does to it can raise a signal here.
class MemoryFile : public Window {
 public:
  MemoryFile(Descriptor descriptor, std::uint64_t size) : descriptor_(std::move(descriptor)), size_(size) {}

  void read(std::uint64_t offset, std::span<std::byte> bytes) const override { copy(pread, offset, bytes); }
  void write(std::uint64_t offset, std::span<const std::byte> bytes) const override {
    copy(pwrite, offset, bytes);
  }

 private:
  template <class Call, class Byte>
  void copy(Call call, std::uint64_t offset, std::span<Byte> bytes) const {
    if (offset > size_ || bytes.size() > size_ - offset) {
      fail(ErrorCode::connection, "a piece lies outside its staging buffer");
    }
    while (!bytes.empty()) {
      const ssize_t done = call(descriptor_.number(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
      if (done <= 0) {
        fail(ErrorCode::connection,
             "cannot reach a staging buffer: ", done < 0 ? system_reason(errno) : "it has shrunk");
      }
      offset += done;
      bytes = bytes.subspan(done);
    }
  }

  Descriptor descriptor_;
  std::uint64_t size_;
};

}  // namespace

std::shared_ptr<const Window> open_window(const Hello& hello) {
  if (!hello.staging_descriptor || hello.machine != this_machine()) {
    return nullptr;
  }
  const std::string path = concat("/proc/", hello.pid, "/fd/", *hello.staging_descriptor);
  std::error_code failure;
  if (!std::filesystem::read_symlink(path, failure).string().starts_with("/memfd:millrace-staging")) {
    return nullptr;
  }
  Descriptor descriptor(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  struct stat status {};
  rlimit limit{};
  // Only memory files have seals. The file-size limit would fail the replies to reads.
  if (!descriptor || fcntl(descriptor.number(), F_GET_SEALS) < 0 ||
      fstat(descriptor.number(), &status) != 0 || status.st_ino != hello.staging_inode ||
      getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < static_cast<rlim_t>(status.st_size)) {
    return nullptr;
  }
  return std::make_shared<MemoryFile>(std::move(descriptor), status.st_size);
}

}  // namespace millrace::server
