#include "server/storage/files/writer_lock.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>

#include "proto/base/errors.hpp"

namespace millrace::server {
namespace {

// A lock of the open file description: a classic POSIX lock would end whenever MPI-IO closes the file.
struct flock writers_byte() {
  struct flock lock {};
  lock.l_type = F_WRLCK;
  lock.l_whence = SEEK_SET;
  lock.l_start = off_t{1} << 62;
  lock.l_len = 1;
  return lock;
}

[[noreturn]] void fail_locked(std::string_view name) {
  proto::fail(ErrorCode::denied, "cannot write '", name, "': another writer has it locked");
}

}  // namespace

void lock_for_writing(const Descriptor& file, std::string_view name) {
  struct flock lock = writers_byte();
  const int result = ::fcntl(file.number(), F_OFD_SETLK, &lock);
  if (result != 0 && (errno == EAGAIN || errno == EACCES)) {
    fail_locked(name);
  }
  // HDF5's readers take a shared flock, which NFS and GlusterFS turn into a lock of all bytes. So our lock
  // becomes a shared one, which lets those readers in and still denies the next writer its exclusive lock.
  lock.l_type = F_RDLCK;
  ::fcntl(file.number(), F_OFD_SETLK, &lock);
}

bool is_locked(const Descriptor& file) {
  struct flock lock = writers_byte();
  return ::fcntl(file.number(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK &&
         (lock.l_type == F_WRLCK || lock.l_start == writers_byte().l_start);
}

void check_unlocked(const std::filesystem::path& path, std::string_view name) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (file && is_locked(file)) {
    fail_locked(name);
  }
}

WriterLock::WriterLock(Descriptor file, std::string_view name) {
  struct stat status {};
  check_system(::fstat(file.number(), &status), "examine", name);
  device_ = status.st_dev;
  inode_ = status.st_ino;

  // A mapping, though never touched, keeps the open file description alive.
  void* address = ::mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, file.number(), 0);
  if (address == MAP_FAILED) {
    unmappable_ = std::move(file);
  } else {
    mapping_.reset(address);
  }
}

bool WriterLock::is_of(const Descriptor& file) const {
  struct stat status {};
  return ::fstat(file.number(), &status) == 0 && status.st_dev == device_ && status.st_ino == inode_;
}

void WriterLock::Unmap::operator()(void* address) const {
  ::munmap(address, 1);
}

}  // namespace millrace::server
