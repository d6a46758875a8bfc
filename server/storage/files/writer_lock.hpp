// The lock that gives a file one writer. It is held without an open descriptor, since the pool limits those.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "server/system/descriptor.hpp"

namespace millrace::server {

// Takes the writer's lock, or throws if another server has it. The lock is on one byte far past any data, so
// it does not hinder readers, needs no lock file, and ends with the process. On a file system
// without locks this does nothing.
void lock_for_writing(const Descriptor& file, std::string_view name);

// Whether the writer's lock is held through another descriptor.
bool is_locked(const Descriptor& file);

// Whether a lock that is not held proves that no server on any node has it.
bool has_reliable_locks(const Descriptor& file);

[[noreturn]] void fail_locked(std::string_view name);

// Tells a file from all others on one node, whatever its names are.
struct FileNumber {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;

  bool operator==(const FileNumber&) const = default;
};

// While this object lives, a lock that was taken through `file` lasts, and no other file gets its inode
// number.
class WriterLock {
 public:
  WriterLock() = default;
  WriterLock(Descriptor file, std::string_view name);

  bool is_of(const Descriptor& file) const;
  FileNumber number() const { return id_; }  // zeros if it holds no file

 private:
  struct Unmap {
    void operator()(void* address) const;
  };

  std::unique_ptr<void, Unmap> mapping_;
  Descriptor unmappable_;
  FileNumber id_;
};

}  // namespace millrace::server
