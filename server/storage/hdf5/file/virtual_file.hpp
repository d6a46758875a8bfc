// HDF5's virtual file driver for our files. Through it HDF5 allocates and finds chunks without moving their
// bytes, and is never told that a write has failed, after which it could not close the file.
#pragma once

#include <functional>
#include <optional>

#include "server/storage/hdf5/chunking.hpp"
#include "server/storage/hdf5/file/file_bytes.hpp"
#include "server/storage/hdf5/file/unflushed_writes.hpp"
#include "server/storage/hdf5/library/handle.hpp"

namespace millrace::server::hdf5 {

// For one opening of a file, which it must outlive. Addresses are offsets in the file.
class VirtualFile {
 public:
  // HDF5's own writes are noted in `unflushed` as aggregator 0's, unless it is null.
  VirtualFile(FileBytes& bytes, UnflushedWrites* unflushed)
      : bytes_(bytes), unflushed_(unflushed), written_end_(bytes.size()) {}
  VirtualFile(const VirtualFile&) = delete;
  VirtualFile& operator=(const VirtualFile&) = delete;
  ~VirtualFile() = default;

  // The access properties that open this file, under any name.
  Handle access_properties(bool writing);

  // `transfer` passes its argument to HDF5 as the buffer of a direct read or write of a chunk. Returns the
  // bytes of the file that HDF5 would have moved, or nothing if it did not get that far.
  std::optional<proto::Range> intercept(const std::function<void(void* buffer)>& transfer);

  std::uint64_t allocated() const { return allocated_; }

  // For the chunks that are allocated from now on.
  void align(Alignment alignment) { alignment_ = alignment; }

  // If the next chunk goes at the end of the file, it starts on a stripe where that takes at most
  // `most_padding` bytes.
  void start_next_chunk_on(std::uint64_t stripe, std::uint64_t most_padding);

  // Makes the file as long as what is allocated, unless it is longer.
  void extend();

  // The error number of the first write that failed, or 0. No write after it reaches the file.
  int write_failure() const { return write_failure_; }
  void discard_writes() { discarding_ = true; }

  // After a failure HDF5 may keep a file that it was told to close. Such a file must then be cut off from its
  // bytes, and never destroyed.
  bool is_open() const { return opens_ != 0; }
  void cut_off() { discarding_ = cut_off_ = true; }

 private:
  struct Callbacks;

  std::uint64_t allocate(bool values, std::uint64_t bytes);
  int read(bool values, proto::Range range, void* buffer);
  void write(proto::Range range, const void* buffer);
  void resize();
  void note_result(int error_number);

  FileBytes& bytes_;
  UnflushedWrites* unflushed_;
  std::uint64_t written_end_;
  std::uint64_t allocated_ = 0;
  Alignment alignment_;
  std::uint64_t next_boundary_ = 1;
  std::uint64_t most_padding_ = 0;
  std::optional<proto::Range> intercepted_;
  int write_failure_ = 0;
  int opens_ = 0;
  bool discarding_ = false;
  bool cut_off_ = false;
};

}  // namespace millrace::server::hdf5
