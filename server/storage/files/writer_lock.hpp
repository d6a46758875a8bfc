// The lock that gives a file one writer. It is held without an open descriptor, since the pool limits those.
#pragma once

#include <sys/types.h>

#include <filesystem>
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

// Throws if another server has the writer's lock of a file at `path`.
void check_unlocked(const std::filesystem::path& path, std::string_view name);

// While this object lives, a lock that was taken through `file` lasts, and no other file gets its inode
// number.
class WriterLock {
 public:
  WriterLock() = default;
  WriterLock(Descriptor file, std::string_view name);

  bool is_of(const Descriptor& file) const;
  std::uint64_t inode() const { return inode_; }  // 0 if it holds no file

 private:
  struct Unmap {
    void operator()(void* address) const;
  };

  std::unique_ptr<void, Unmap> mapping_;
  Descriptor unmappable_;
  dev_t device_ = 0;
  ino_t inode_ = 0;
};

}  // namespace millrace::server
