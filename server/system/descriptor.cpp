#include "server/system/descriptor.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "proto/base/errors.hpp"

namespace millrace::server {
namespace {

ErrorCode code_of(int error_number) {
  switch (error_number) {
    case ENOENT:
    case ENOTDIR:
      return ErrorCode::not_found;
    case EEXIST:
      return ErrorCode::exists;
    case EACCES:
    case EPERM:
    case EROFS:
      return ErrorCode::denied;
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
      return ErrorCode::invalid;
    default:
      return ErrorCode::storage;
  }
}

}  // namespace

void fail_system(int error_number, std::string_view action, std::string_view name) {
  proto::fail(code_of(error_number), "cannot ", action, " '", name,
              "': ", proto::system_reason(error_number));
}

bool is_storage_fault(int error_number) {
  return error_number == ENOSPC || error_number == EDQUOT || error_number == EFBIG || error_number == EIO ||
         error_number == EMFILE || error_number == ESTALE;
}

void check_system(long result, std::string_view action, std::string_view name) {
  if (result < 0) {
    fail_system(errno, action, name);
  }
}

void allow_all_descriptors() {
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

Descriptor::Descriptor(const std::filesystem::path& path, int flags, std::string_view action,
                       std::string_view name)
    : number_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
  check_system(number_, action, name);
}

Descriptor::Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  const Descriptor former(std::exchange(number_, std::exchange(other.number_, -1)));
  return *this;
}

Descriptor::~Descriptor() {
  if (number_ >= 0) {
    ::close(number_);  // unchecked: data that must be durable has been through sync(), which reports errors
  }
}

std::uint64_t Descriptor::size(std::string_view name) const {
  struct stat status {};
  check_system(::fstat(number_, &status), "find the size of", name);
  return static_cast<std::uint64_t>(status.st_size);
}

std::uint64_t Descriptor::links(std::string_view name) const {
  struct stat status {};
  check_system(::fstat(number_, &status), "examine", name);
  return status.st_nlink;
}

bool Descriptor::is_at(const std::filesystem::path& path) const {
  struct stat mine {};
  struct stat there {};
  return ::fstat(number_, &mine) == 0 && ::stat(path.c_str(), &there) == 0 && mine.st_dev == there.st_dev &&
         mine.st_ino == there.st_ino;
}

void Descriptor::resize(std::uint64_t size, std::string_view name) const {
  check_system(::ftruncate(number_, static_cast<off_t>(size)), "set the size of", name);
}

void Descriptor::sync(std::string_view name) const {
  check_system(::fsync(number_), "flush", name);
}

std::string Descriptor::read(std::uint64_t offset, std::size_t count, std::string_view name) const {
  std::string bytes(count, '\0');
  bytes.resize(read_into(std::as_writable_bytes(std::span(bytes)), offset, "read", name));
  return bytes;
}

std::size_t Descriptor::read_into(std::span<std::byte> bytes, std::uint64_t offset, std::string_view action,
                                  std::string_view name) const {
  std::size_t done = 0;
  while (done < bytes.size()) {
    const ssize_t got =
        ::pread(number_, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (got == 0) {
      break;
    }
    if (got > 0) {
      done += static_cast<std::size_t>(got);
    } else if (errno != EINTR) {
      fail_system(errno, action, name);
    }
  }
  return done;
}

void Descriptor::write(std::span<const std::byte> bytes, std::uint64_t offset, std::string_view action,
                       std::string_view name) const {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t put =
        ::pwrite(number_, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (put > 0) {
      done += static_cast<std::size_t>(put);
    } else if (put == 0 || errno != EINTR) {
      fail_system(put == 0 ? ENOSPC : errno, action, name);
    }
  }
}

}  // namespace millrace::server
