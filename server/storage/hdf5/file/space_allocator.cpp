#include "server/storage/hdf5/file/space_allocator.hpp"

#include <algorithm>
#include <utility>

namespace millrace::server::hdf5 {

SpaceAllocator::SpaceAllocator(const FileBytes& bytes, const UnflushedWrites* unflushed, FileSpace space)
    : bytes_(bytes), unflushed_writes_(unflushed), space_(std::move(space)) {
  if (space_.size != bytes.size()) {
    space_ = {.free = FreeSpace(bytes.size()), .size = bytes.size(), .is_appended = true};
  }
}

void SpaceAllocator::note_writable(bool has_plain_free_space) {
  manages_space_ = has_plain_free_space;
  if (manages_space_ && !space_.list) {
    space_.list = read_free_list(bytes_, allocated_);
    if (space_.list) {
      space_.free = FreeSpace(allocated_, space_.list->gaps);
    }
  }
}

void SpaceAllocator::start_next_chunk_on(std::uint64_t stripe, std::uint64_t most_padding) {
  next_boundary_ = stripe;
  most_padding_ = most_padding;
}

// HDF5 keeps freed space for itself, unless the space is at the end of the file: that it returns to the
// driver. To get the old chunk's space back, the driver tells HDF5 once that the file's values end with that
// chunk. This does not work if HDF5 has free space just after the chunk.
bool SpaceAllocator::move_chunk(proto::Range old, std::uint32_t writer, const std::function<void()>& insert) {
  const auto end = manages_space_ && !old.empty() ? std::optional(old.end) : std::nullopt;
  move_ = ChunkMove{.writer = writer, .vacated = old, .pretended_end = end};
  insert();  // if it throws, the file has failed and stores nothing more
  return !std::exchange(move_, std::nullopt)->vacated.empty();
}

std::uint64_t SpaceAllocator::reported_end(bool values) {
  return values && move_ ? std::exchange(move_->pretended_end, std::nullopt).value_or(allocated_)
                         : allocated_;
}

// `range` may begin with free space that HDF5 has joined to the old chunk.
void SpaceAllocator::release(proto::Range range) {
  if (manages_space_ && move_ && !move_->vacated.empty() && range.end == move_->vacated.end) {
    if (range.begin < move_->vacated.begin) {
      space_.free.release({.begin = range.begin, .end = move_->vacated.begin});
    }
    space_.free.release(std::exchange(move_->vacated, {}));
  } else if (range.end == allocated_) {
    allocated_ = range.begin;
  }
}

// Metadata and compressed chunks go into gaps. HDF5 may also have given back flushed space at the file's end.
// Only metadata goes there before the next flush, because its writes are held.
std::uint64_t SpaceAllocator::allocate(bool values, bool metadata, std::uint64_t bytes) {
  const auto needs_no_flush = [&](proto::Range range) {
    return unflushed_writes_ == nullptr ||
           !unflushed_writes_->has_other_writer(range, metadata ? 0 : move_->writer);
  };
  const auto gap = metadata || move_ ? space_.free.take(bytes, needs_no_flush) : std::nullopt;
  if (gap) {
    return *gap;
  }
  if (const std::uint64_t end = space_.free.flushed_end(); !metadata && manages_space_ && allocated_ < end) {
    space_.free.release({.begin = allocated_, .end = end});
    allocated_ = end;
  }
  if (values) {
    const auto padding_to = [&](std::uint64_t stripe) { return (stripe - allocated_ % stripe) % stripe; };
    allocated_ += bytes >= alignment_.threshold() ? padding_to(alignment_.stripe) : 0;
    allocated_ += padding_to(next_boundary_) <= most_padding_ ? padding_to(next_boundary_) : 0;
    most_padding_ = 0;
  }
  return std::exchange(allocated_, allocated_ + bytes);
}

void SpaceAllocator::take_forgotten_space() {
  for (const proto::Range section : forgotten_.value_or(std::vector<proto::Range>())) {
    space_.free.release({.begin = section.begin, .end = std::clamp(allocated_, section.begin, section.end)});
  }
}

// When the list changes, the file grows by a byte at least. That voids the old list, and lets recovery cut
// off the new one.
std::string SpaceAllocator::note_flush(std::uint64_t confirmed_size) {
  take_forgotten_space();
  const std::uint64_t needed_end = std::max(allocated_, space_.free.flushed_end());
  space_.free.note_flush(allocated_, confirmed_size);
  FreeList list{.gaps = forgotten_ && space_.is_appended ? space_.free.all() : std::vector<proto::Range>(),
                .allocated = allocated_};
  if (space_.list && space_.list->allocated == allocated_ && space_.list->gaps == list.gaps &&
      space_.size == bytes_.size()) {
    return {};
  }
  if (list.gaps.empty()) {
    space_.size = std::max(allocated_, space_.size + (space_.list ? 1 : 0));
    space_.list.reset();
    return {};
  }
  space_.size = list.file_size = std::max(needed_end + list.stored_bytes(), space_.size + 1);
  space_.list = std::move(list);
  return space_.list->encode();
}

void SpaceAllocator::note_unflushed_close() {
  take_forgotten_space();
  if (allocated_ > space_.size) {
    space_.list.reset();  // it is no longer at the end
  }
  space_.size = std::max({allocated_, space_.size, bytes_.size()});
}

}  // namespace millrace::server::hdf5
