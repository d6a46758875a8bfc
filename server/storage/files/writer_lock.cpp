#include "server/storage/files/writer_lock.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>

#include "proto/base/errors.hpp"
#include "server/storage/files/lock_reach.hpp"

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

bool is_refused(const Descriptor& file, short type) {
  struct flock lock = writers_byte();
  lock.l_type = type;
  const int result = ::fcntl(file.number(), F_OFD_SETLK, &lock);
  return result != 0 && (errno == EAGAIN || errno == EACCES);
}

}  // namespace

void fail_locked(std::string_view name) {
  proto::fail(ErrorCode::denied, "cannot write '", name, "': another writer has it locked");
}

// HDF5's readers take a shared flock, which NFS, Lustre and GlusterFS turn into a lock of all bytes. So the
// lock that a writer keeps is a shared one. The exclusive lock before it settles a race between two writers,
// unless such a reader is there; then the race is settled by who creates the journal.
void lock_for_writing(const Descriptor& file, std::string_view name) {
  const bool contested = is_refused(file, F_WRLCK);
  if (contested && is_locked(file)) {
    fail_locked(name);
  }
  const bool refused = is_refused(file, F_RDLCK);
  if (refused) {
    fail_locked(name);
  }
}

bool has_reliable_locks(const Descriptor& file) {
  struct flock lock = writers_byte();
  return ::fcntl(file.number(), F_OFD_GETLK, &lock) == 0 && locks_reach_all_nodes(file);
}

bool is_locked(const Descriptor& file) {
  struct flock lock = writers_byte();
  return ::fcntl(file.number(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK &&
         (lock.l_type == F_WRLCK || lock.l_start == writers_byte().l_start);
}

WriterLock::WriterLock(Descriptor file, std::string_view name) {
  struct stat status {};
  check_system(::fstat(file.number(), &status), "examine", name);
  id_ = {.device = status.st_dev, .inode = status.st_ino};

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
  return ::fstat(file.number(), &status) == 0 && status.st_dev == id_.device && status.st_ino == id_.inode;
}

void WriterLock::Unmap::operator()(void* address) const {
  ::munmap(address, 1);
}

}  // namespace millrace::server
