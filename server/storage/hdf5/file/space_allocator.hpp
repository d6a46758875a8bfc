// Decides where HDF5's metadata and chunks go in one opening of a file, and how long the file is. It never
// gives values the space that the last flush points to. It writes nothing.
#pragma once

#include "server/storage/hdf5/chunking.hpp"
#include "server/storage/hdf5/file/free_list.hpp"
#include "server/storage/hdf5/file/free_space.hpp"
#include "server/storage/values/unflushed_writes.hpp"

namespace millrace::server::hdf5 {

// The size of a file, and which of its bytes are free.
struct FileSpace {
  FreeSpace free;
  std::uint64_t size = 0;        // of the file, as it was opened or last flushed
  std::optional<FreeList> list;  // the one that the file ends with
  bool is_appended = false;      // the file was there before we opened it, and so is closed with a list
};

class SpaceAllocator {
 public:
  // `space` is from the last opening, and is dropped if the file's size has changed. `unflushed` may be null.
  SpaceAllocator(const FileBytes& bytes, const UnflushedWrites* unflushed, FileSpace space);

  // If the file's free space is paged or stored, HDF5 must manage all of it, and may put values wherever
  // metadata was.
  void note_writable(bool has_plain_free_space);
  bool manages_space() const { return manages_space_; }

  const FileSpace& space() const { return space_; }
  std::uint64_t allocated() const { return allocated_; }

  // Whether the index on disk may point to the chunk at this address.
  bool is_flushed(std::uint64_t address) const {
    return !space_.free.flushed_parts({.begin = address, .end = address + 1}).empty();
  }

  // Sets the alignment of the chunks that are allocated from now on.
  void align(Alignment alignment) { alignment_ = alignment; }

  // If the next chunk goes at the file's end, it starts on a stripe where that takes at most `most_padding`.
  void start_next_chunk_on(std::uint64_t stripe, std::uint64_t most_padding);

  // Runs `insert`, in which HDF5 moves a compressed chunk of aggregator `writer` from `old`. Returns whether
  // HDF5 has kept that space for itself.
  bool move_chunk(proto::Range old, std::uint32_t writer, const std::function<void()>& insert);

  // HDF5's calls. `values` is what HDF5 takes the bytes for, and `metadata` how they will be written.
  std::uint64_t allocate(bool values, bool metadata, std::uint64_t bytes);
  void release(proto::Range range);
  std::uint64_t reported_end(bool values);
  void set_allocated(std::uint64_t end) { allocated_ = end; }

  // The free space that HDF5 is about to forget. It becomes ours in note_flush() or note_unflushed_close().
  void note_forgotten(std::vector<proto::Range> sections) { forgotten_ = std::move(sections); }

  // These choose space().size. The first returns the list to write at the file's end, or an empty string.
  // Released space before `confirmed_size` stays taken.
  std::string note_flush(std::uint64_t confirmed_size);
  void note_unflushed_close();

 private:
  struct ChunkMove {
    std::uint32_t writer = 0;
    proto::Range vacated;  // the chunk's old place, until HDF5 has released it
    std::optional<std::uint64_t> pretended_end;
  };

  void take_forgotten_space();

  const FileBytes& bytes_;
  const UnflushedWrites* unflushed_writes_;
  FileSpace space_;
  bool manages_space_ = true;
  std::uint64_t allocated_ = 0;
  std::optional<std::vector<proto::Range>> forgotten_;
  std::optional<ChunkMove> move_;
  Alignment alignment_;
  std::uint64_t next_boundary_ = 1;
  std::uint64_t most_padding_ = 0;
};

}  // namespace millrace::server::hdf5
