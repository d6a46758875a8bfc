// HDF5's virtual file driver for our files. Through it HDF5 allocates and finds chunks without moving their
// bytes, and is never told that a write has failed, after which it could not close the file.
// Between flushes it keeps intact what the last flush stored: the metadata, and the chunks that it names.
#pragma once

#include <functional>
#include <optional>

#include "server/storage/hdf5/chunking.hpp"
#include "server/storage/hdf5/file/chunk_space.hpp"
#include "server/storage/hdf5/file/file_bytes.hpp"
#include "server/storage/hdf5/file/held_writes.hpp"
#include "server/storage/hdf5/file/unflushed_writes.hpp"
#include "server/storage/hdf5/library/handle.hpp"

namespace millrace::server::hdf5 {

// For one opening of a file, which it must outlive. Addresses are offsets in the file.
class VirtualFile {
 public:
  // HDF5's own writes are noted in `unflushed` as aggregator 0's, unless it is null.
  VirtualFile(FileBytes& bytes, UnflushedWrites* unflushed)
      : bytes_(bytes), unflushed_writes_(unflushed), written_end_(bytes.size()), space_(bytes.size()) {}
  VirtualFile(const VirtualFile&) = delete;
  VirtualFile& operator=(const VirtualFile&) = delete;
  ~VirtualFile() = default;

  // The access properties that open this file, under any name.
  Handle access_properties(bool writing);

  // `transfer` passes its argument to HDF5 as the buffer of a direct read or write of a chunk. Returns the
  // bytes of the file that HDF5 would have moved, or nothing if it did not get that far.
  std::optional<proto::Range> intercept(const std::function<void(void* buffer)>& transfer);

  // As intercept(), for a write by aggregator `writer` of a compressed chunk. The chunk moves from `old`,
  // which is empty if it is new or keeps its size.
  std::optional<proto::Range> place_chunk(proto::Range old, std::uint32_t writer,
                                          const std::function<void(void* buffer)>& transfer);

  // `write` has HDF5 filter and store chunks by itself, which frees or overwrites those that it reads.
  void write_filtered(const std::function<void()>& write);

  // Whether the index on disk may name the chunk at this address.
  bool is_flushed(std::uint64_t address) const { return space_.is_flushed(address); }

  // Since the last flush, values of a flushed chunk have moved to another place.
  bool moved_flushed_chunk() const { return moved_flushed_chunk_; }

  // What the last flush stored could not be kept intact, so a crash before the next may lose it.
  bool needs_flush() const { return needs_flush_; }

  // Call it once HDF5 has flushed or closed the file. Stores the metadata that was held back.
  void finish_flush();

  // For a file whose free space is paged or stored. HDF5 must manage all of it, and metadata may turn into
  // values, so nothing is held back.
  void leave_space_to_hdf5() { manages_space_ = false; }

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
  std::uint64_t reported_end(bool values);
  void release(proto::Range range);
  int read(bool values, proto::Range range, void* buffer);
  void write(bool values, proto::Range range, const void* buffer);
  void store(std::uint64_t address, std::span<const std::byte> bytes);
  void store_held();
  void resize();
  void note_result(int error_number);

  FileBytes& bytes_;
  UnflushedWrites* unflushed_writes_;
  std::uint64_t written_end_;
  std::uint64_t allocated_ = 0;
  ChunkSpace space_;
  HeldWrites held_;                            // overwrites of flushed metadata
  std::optional<std::uint32_t> chunk_writer_;  // during place_chunk()
  proto::Range vacated_;                       // by that chunk, until HDF5 has released it
  std::optional<std::uint64_t> pretended_end_;
  bool manages_space_ = true;
  bool read_flushed_values_ = false;
  bool moved_flushed_chunk_ = false;
  bool needs_flush_ = false;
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
