// Our virtual file driver for HDF5. It lets HDF5 allocate and find chunks without moving their bytes. It
// hides failed writes from HDF5, which could not close the file after one. Between flushes it keeps intact
// what the last flush stored: the metadata, and the chunks that the metadata points to. Confirmed bytes that
// it does overwrite are copied to the journal first.
#pragma once

#include <functional>
#include <optional>

#include "server/storage/hdf5/chunking.hpp"
#include "server/storage/hdf5/file/chunk_space.hpp"
#include "server/storage/hdf5/file/file_bytes.hpp"
#include "server/storage/hdf5/file/held_writes.hpp"
#include "server/storage/hdf5/file/unflushed_writes.hpp"
#include "server/storage/hdf5/library/handle.hpp"
#include "server/storage/journal/journal.hpp"

namespace millrace::server::hdf5 {

// A VirtualFile serves one opening of a file, and must outlive it. Addresses are offsets in the file.
class VirtualFile {
 public:
  // HDF5's own writes are noted in `unflushed` as aggregator 0's, unless it is null.
  VirtualFile(FileBytes& bytes, UnflushedWrites* unflushed, Journal& journal)
      : bytes_(bytes),
        unflushed_writes_(unflushed),
        journal_(journal),
        written_end_(bytes.size()),
        space_(bytes.size()) {}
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

  // Runs `write`, in which HDF5 filters and stores chunks itself. HDF5 then frees or overwrites the chunks
  // that it reads.
  void write_filtered(const std::function<void()>& write);

  // Runs `write`, in which HDF5 stores numbers or characters without a filter. These need no journal, because
  // they replace only the values that the model replaces.
  void write_plain(const std::function<void()>& write);

  // Runs `write`, and treats all that HDF5 writes in it as metadata. Those bytes may be held in memory, so
  // they must only be read through HDF5.
  void write_as_metadata(const std::function<void()>& write);

  // Call it before an aggregator writes within these bytes without HDF5.
  void prepare_direct_write(proto::Range range);

  // Copies HDF5's free space to the journal. Call it when HDF5 may have freed the space of values, heaps or
  // large attributes, before HDF5 can allocate values again.
  void preserve_free_space();

  // Whether the index on disk may point to the chunk at this address.
  bool is_flushed(std::uint64_t address) const { return space_.is_flushed(address); }

  // Whether something was written since the last flush that must reach storage before the metadata that
  // points to it: a flushed chunk that has moved, or a heap.
  bool must_flush_values_first() const { return values_first_ || !manages_space_; }

  // Whether part of what the last flush stored could not be kept intact. A crash before the next flush may
  // lose that part.
  bool needs_flush() const { return needs_flush_; }

  // Call it once HDF5 has flushed or closed the file. Sets the file's size, and stores the metadata that was
  // held back.
  void finish_flush();

  // Call it once HDF5 has opened the file for writing. HDF5 counts addresses from the superblock. If the
  // file's free space is paged or stored, HDF5 must manage all of it, and may put values wherever metadata
  // was.
  void note_writable(hid_t file, proto::Range superblock, bool has_plain_free_space);

  std::uint64_t allocated() const { return allocated_; }

  // Sets the alignment of the chunks that are allocated from now on.
  void align(Alignment alignment) { alignment_ = alignment; }

  // If the next chunk goes at the end of the file, it starts on a stripe where that takes at most
  // `most_padding` bytes.
  void start_next_chunk_on(std::uint64_t stripe, std::uint64_t most_padding);

  // Makes the file as long as what is allocated, unless it is longer.
  void extend();

  // Why the first write failed, if one did. No write after it reaches the file.
  const std::optional<std::string>& write_failure() const { return write_failure_; }
  void discard_writes() { discarding_ = true; }

  // After a failure HDF5 may keep a file open that it was told to close. The caller must then call cut_off(),
  // which stops all reads and writes, and must never destroy this object.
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
  void write_values(proto::Range range, std::span<const std::byte> bytes);
  void preserve(std::span<const proto::Range> ranges);
  void store_held(bool last);
  void resize();
  void note_result(int error_number);
  void note_failure(std::string reason);

  FileBytes& bytes_;
  UnflushedWrites* unflushed_writes_;
  Journal& journal_;
  hid_t file_ = H5I_INVALID_HID;
  proto::Range superblock_;
  std::uint64_t reads_ = 0;
  std::uint64_t written_end_;
  std::uint64_t allocated_ = 0;
  ChunkSpace space_;
  HeldWrites held_;                            // overwrites of flushed metadata
  std::optional<std::uint32_t> chunk_writer_;  // during place_chunk()
  proto::Range vacated_;                       // that chunk's old place, until HDF5 has released it
  std::optional<std::uint64_t> pretended_end_;
  bool manages_space_ = true;
  bool read_flushed_values_ = false;
  bool values_first_ = false;
  bool writing_plain_ = false;
  bool writing_as_metadata_ = false;
  bool needs_flush_ = false;
  Alignment alignment_;
  std::uint64_t next_boundary_ = 1;
  std::uint64_t most_padding_ = 0;
  std::optional<proto::Range> intercepted_;
  std::optional<std::string> write_failure_;
  int opens_ = 0;
  bool discarding_ = false;
  bool cut_off_ = false;
};

}  // namespace millrace::server::hdf5
