// HDF5's reads and writes of a file. Between flushes they keep intact what the last flush stored: overwrites
// of its metadata are held in memory, and other confirmed bytes are first copied to the journal. Failed
// writes are hidden from HDF5, which could not close the file after one.
#pragma once

#include "server/storage/hdf5/file/held_writes.hpp"
#include "server/storage/hdf5/file/space_allocator.hpp"
#include "server/storage/hdf5/library/handle.hpp"
#include "server/storage/journal/journal.hpp"

namespace millrace::server::hdf5 {

// What one opening of a file passes on to the next, when the pool closes the file and opens it again.
struct ClosedFile {
  FileSpace space;
  HeldWrites held;
  bool values_first = false;
};

// What the bytes are that HDF5 writes as values. It counts heaps and large attributes among those.
enum class Content : std::uint8_t {
  unknown,
  plain_values,   // unfiltered numbers or characters, which replace only the values that the model replaces
  metadata,       // may be held in memory, and so must only be read through HDF5
  unwanted_fill,  // of a new contiguous variable; it is dropped, and any heap is metadata
};

// It serves one opening of a file, and must outlive it. Addresses are offsets in the file.
class CrashSafeIo {
 public:
  // HDF5's own writes are noted in `unflushed` as aggregator 0's, unless it is null.
  CrashSafeIo(FileBytes& bytes, UnflushedWrites* unflushed, Journal& journal, ClosedFile closed = {});
  CrashSafeIo(const CrashSafeIo&) = delete;
  CrashSafeIo& operator=(const CrashSafeIo&) = delete;

  // The access properties that open this file, under any name.
  Handle access_properties(bool writing);
  SpaceAllocator& allocator() { return allocator_; }

  // Call it once HDF5 has opened the file for writing. Returns whether a flush leaves the file readable.
  bool note_writable(hid_t file);

  // `transfer` passes its argument to HDF5 as the buffer of a direct read or write of a chunk. Returns the
  // bytes of the file that HDF5 would have moved, or nothing if it did not get that far.
  std::optional<proto::Range> intercept(const std::function<void(void* buffer)>& transfer);

  // As intercept(), for a write by aggregator `writer` of a compressed chunk. The chunk moves from `old`,
  // which is empty if it is new or keeps its size.
  std::optional<proto::Range> place_chunk(proto::Range old, std::uint32_t writer,
                                          const std::function<void(void* buffer)>& transfer);

  // These run `write`, which calls HDF5. In the second, HDF5 filters and stores chunks itself, and frees or
  // overwrites the chunks that it reads.
  void write_as(Content content, const std::function<void()>& write);
  void write_filtered(const std::function<void()>& write);

  // Writes bytes that HDF5 knows nothing of, as aggregator 0's. A failure shows in write_failure().
  void store(std::uint64_t address, std::span<const std::byte> bytes);

  // Copies the tails of chunks to the journal. `headers` are HDF5's addresses of their datasets.
  void preserve_tails(std::span<const proto::Range> tails, std::span<const std::uint64_t> headers);

  // Call it before an aggregator writes within these bytes without HDF5.
  void prepare_direct_write(proto::Range range);

  // Copies HDF5's free space to the journal. Call it when HDF5 may have freed the space of values, heaps or
  // large attributes, before HDF5 can allocate values again.
  void preserve_free_space();

  // Whether something was written since the last flush that must reach storage before the metadata that
  // points to it: a flushed chunk that has moved, or a heap.
  bool must_flush_values_first() const { return values_first_ || !allocator_.manages_space(); }
  void require_values_first() { values_first_ = true; }

  // Whether part of what the last flush stored could not be kept intact. A crash before the next flush may
  // lose that part.
  bool needs_flush() const { return needs_flush_; }

  // The two halves of a flush. HDF5 writes out its cache in the first. The second sets the file's size, and
  // stores the metadata that was held.
  void begin_flush();
  void finish_flush();

  // Call these just before and after HDF5 closes the file. Up to `most_kept_bytes` of metadata stay held, so
  // that other programs go on seeing what was confirmed.
  void prepare_close();
  ClosedFile finish_close(std::uint64_t most_kept_bytes);

  // Makes the file as long as what is allocated, unless it is longer.
  void extend();

  // Why the first write failed, if one did. No write after it reaches the file.
  const std::optional<std::string>& write_failure() const { return write_failure_; }
  void discard_writes() { state_ = State::discarding; }

  // After a failure HDF5 may keep a file open that it was told to close. The caller must then call cut_off(),
  // which stops all reads and writes, and must never destroy this object.
  bool is_open() const { return opens_ != 0; }
  void cut_off() { state_ = State::cut_off; }

 private:
  struct Callbacks;
  enum class State : std::uint8_t { storing, discarding, cut_off };

  int read(bool values, proto::Range range, void* buffer);
  void write(bool values, proto::Range range, const void* buffer);
  void write_values(proto::Range range, std::span<const std::byte> bytes);
  std::vector<proto::Range> free_sections(H5FD_mem_t kind) const;
  void preserve(std::span<const proto::Range> ranges);
  void store_held(bool last);
  void resize();
  void note_result(int error_number);
  void note_failure(std::string reason);

  FileBytes& bytes_;
  UnflushedWrites* unflushed_writes_;
  Journal& journal_;
  SpaceAllocator allocator_;
  HeldWrites held_;  // overwrites of flushed metadata
  hid_t file_ = H5I_INVALID_HID;
  proto::Range superblock_;  // HDF5 counts addresses from its start
  std::uint64_t reads_ = 0;
  std::uint64_t written_end_;
  State state_ = State::storing;
  Content content_ = Content::unknown;
  bool read_flushed_values_ = false;
  bool values_first_;
  bool needs_flush_ = false;
  std::optional<proto::Range> intercepted_;
  std::optional<std::string> write_failure_;
  int opens_ = 0;
};

}  // namespace millrace::server::hdf5
