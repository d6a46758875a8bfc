// One aggregator's reads and writes of a file's bytes. Other nodes use the file too, each with its own cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "server/system/descriptor.hpp"

namespace millrace::server::hdf5 {

// Nothing here is collective. Several threads may call read() at once.
class FileBytes {
 public:
  // `size` is the file's size as aggregator 0 knows it.
  FileBytes(Descriptor file, std::uint64_t size) : file_(std::move(file)), size_(size) {}

  std::uint64_t size() const { return size_; }
  const Descriptor& descriptor() const { return file_; }

  // These return 0, or the system's error number. What lies beyond size() and was never written reads as
  // zeros. A file that ends before size() gives ENODATA.
  [[nodiscard]] int read(std::uint64_t address, std::span<std::byte> bytes) const;
  [[nodiscard]] int write(std::uint64_t address, std::span<const std::byte> bytes);
  [[nodiscard]] int resize(std::uint64_t size);

  // Makes what this node wrote visible to the others.
  void flush(const std::string& name) const { file_.sync(name); }

  // Reports a failure of writes that the file system's client had only queued.
  void check_writes(const std::string& name) const;

  // Other nodes have flushed changes, after which the file has `size` bytes.
  void note_changed_elsewhere(std::uint64_t size);

  // Drops what this node has cached, if the file has changed elsewhere since. Call it before reading values.
  void revalidate();

 private:
  Descriptor file_;
  std::uint64_t size_;
  bool stale_ = false;
};

}  // namespace millrace::server::hdf5
