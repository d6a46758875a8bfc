#include "server/storage/hdf5/file/virtual_file.hpp"

#include <algorithm>
#include <cerrno>

#include "proto/base/errors.hpp"
#include "server/system/fork_server.hpp"

namespace millrace::server::hdf5 {
namespace {

constexpr std::uint64_t most_held_bytes = 8U << 20;
constexpr std::uint64_t most_reads_as_progress = 1U << 20;  // HDF5 may read a damaged file for ever

// HDF5 passes the buffer of a direct chunk transfer to the driver untouched. So the address of this byte
// marks the transfers that intercept() started.
std::byte no_buffer{};

bool has_signature(std::span<const std::byte> bytes, std::string_view signature) {
  return std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()).starts_with(signature);
}

// The order in which metadata is overwritten, lowest first. When records are added, it leaves a readable file
// after each overwrite. First comes the superblock, which makes the new addresses valid. Next come the nodes
// of chunk indexes, from the root down, so that a parent points to its new child before the old child gives
// up chunks. Last come the datasets' headers, which count the records.
int overwrite_order(const Journal::Overwrite& overwrite) {
  constexpr std::size_t level = 5;
  if (has_signature(overwrite.bytes, "\x89HDF")) {
    return INT32_MIN;
  }
  return overwrite.bytes.size() > level && has_signature(overwrite.bytes, "TREE")
             ? -std::to_integer<int>(overwrite.bytes[level])
             : 1;
}

void with_flag(bool& flag, const std::function<void()>& work) {
  const bool before = std::exchange(flag, true);
  try {
    work();
  } catch (...) {
    flag = before;
    throw;
  }
  flag = before;
}

}  // namespace

void VirtualFile::note_writable(hid_t file, proto::Range superblock, bool has_plain_free_space) {
  file_ = file;
  superblock_ = superblock;
  manages_space_ = has_plain_free_space;
  journal_.note_layout(superblock_, bytes_.size());
}

std::optional<proto::Range> VirtualFile::intercept(const std::function<void(void*)>& transfer) {
  intercepted_.reset();
  transfer(&no_buffer);
  return intercepted_;
}

// HDF5 keeps freed space for itself, unless the space is at the end of the file: that it returns to the
// driver. To get the old chunk's space back, the driver tells HDF5 once that the file's values end with that
// chunk. This does not work if HDF5 has free space just after the chunk.
std::optional<proto::Range> VirtualFile::place_chunk(proto::Range old, std::uint32_t writer,
                                                     const std::function<void(void*)>& transfer) {
  const bool flushed = !old.empty() && is_flushed(old.begin);
  chunk_writer_ = writer;
  vacated_ = old;
  pretended_end_ = manages_space_ && !old.empty() ? std::optional(old.end) : std::nullopt;
  const auto placed = intercept(transfer);  // if it throws, the file has failed and stores nothing more
  values_first_ = values_first_ || flushed;
  if (flushed && !vacated_.empty()) {
    preserve({&old, 1});  // HDF5 has kept the space, and may have given it to this very chunk
  }
  needs_flush_ = needs_flush_ || (flushed && !vacated_.empty());
  chunk_writer_.reset();
  vacated_ = {};
  pretended_end_.reset();
  return placed;
}

std::uint64_t VirtualFile::reported_end(bool values) {
  if (!values) {
    return allocated_;
  }
  return std::exchange(pretended_end_, std::nullopt).value_or(allocated_);
}

// `range` may begin with free space that HDF5 has joined to the old chunk.
void VirtualFile::release(proto::Range range) {
  if (manages_space_ && !vacated_.empty() && range.end == vacated_.end) {
    if (range.begin < vacated_.begin) {
      space_.release({.begin = range.begin, .end = vacated_.begin});
    }
    space_.release(std::exchange(vacated_, {}));
  } else if (range.end == allocated_) {
    allocated_ = manages_space_ ? std::clamp(space_.flushed_end(), range.begin, range.end) : range.begin;
  }
}

void VirtualFile::write_filtered(const std::function<void()>& write) {
  read_flushed_values_ = false;
  write();
  preserve_free_space();
  values_first_ = values_first_ || read_flushed_values_;
  needs_flush_ = needs_flush_ || read_flushed_values_;
}

void VirtualFile::write_plain(const std::function<void()>& write) {
  with_flag(writing_plain_, write);
}

void VirtualFile::write_as_metadata(const std::function<void()>& write) {
  with_flag(writing_as_metadata_, write);
}

void VirtualFile::preserve(std::span<const proto::Range> ranges) {
  if (!discarding_) {
    journal_.preserve(bytes_.descriptor(), ranges);
  }
}

void VirtualFile::prepare_direct_write(proto::Range range) {
  held_.forget(range.begin, range.end);
  if (!manages_space_) {
    preserve({&range, 1});
  }
}

void VirtualFile::preserve_free_space() {
  if (journal_.confirmed_size() == 0 || !manages_space_) {
    return;
  }
  const auto count = static_cast<std::size_t>(
      check(H5Fget_free_sections(file_, H5FD_MEM_DRAW, 0, nullptr), "list free space"));
  std::vector<H5F_sect_info_t> sections(count);
  if (count > 0) {
    check(H5Fget_free_sections(file_, H5FD_MEM_DRAW, count, sections.data()), "list free space");
  }
  std::vector<proto::Range> ranges;
  ranges.reserve(count);
  for (const H5F_sect_info_t& section : sections) {
    ranges.push_back(
        {.begin = superblock_.begin + section.addr, .end = superblock_.begin + section.addr + section.size});
  }
  preserve(ranges);
}

void VirtualFile::finish_flush() {
  resize();
  journal_.note_layout(superblock_, allocated_);
  store_held(true);
  space_.note_flush(allocated_, journal_.is_syncing() ? 0 : journal_.confirmed_size());
  values_first_ = false;
  needs_flush_ = false;
}

void VirtualFile::start_next_chunk_on(std::uint64_t stripe, std::uint64_t most_padding) {
  next_boundary_ = stripe;
  most_padding_ = most_padding;
}

std::uint64_t VirtualFile::allocate(bool values, std::uint64_t bytes) {
  if (values && chunk_writer_) {
    const auto needs_no_flush = [&](proto::Range range) {
      return unflushed_writes_ == nullptr || !unflushed_writes_->has_other_writer(range, *chunk_writer_);
    };
    const auto address = space_.take(bytes, needs_no_flush);
    if (address) {
      return *address;
    }
  }
  const auto padding_to = [&](std::uint64_t stripe) { return (stripe - allocated_ % stripe) % stripe; };
  if (values && bytes >= alignment_.threshold()) {
    allocated_ += padding_to(alignment_.stripe);
  }
  if (values) {
    if (padding_to(next_boundary_) <= most_padding_) {
      allocated_ += padding_to(next_boundary_);
    }
    most_padding_ = 0;
  }
  return std::exchange(allocated_, allocated_ + bytes);
}

int VirtualFile::read(bool values, proto::Range range, void* buffer) {
  if (buffer == &no_buffer) {
    intercepted_ = range;
    return 0;
  }
  if (cut_off_) {
    return EBADF;
  }
  ++reads_;
  if (reads_ < most_reads_as_progress) {
    ForkServer::note_progress();
  }
  if (values) {
    bytes_.revalidate();
    read_flushed_values_ = read_flushed_values_ || is_flushed(range.begin);
  }
  const std::span bytes(static_cast<std::byte*>(buffer), range.size());
  const int error_number = bytes_.read(range.begin, bytes);
  held_.patch(range.begin, bytes);
  return error_number;
}

// HDF5's cache evicts metadata in any order, so what it writes between flushes is not consistent.
void VirtualFile::write(bool values, proto::Range range, const void* buffer) {
  if (buffer == &no_buffer) {
    intercepted_ = range;
    return;
  }
  const std::span bytes(static_cast<const std::byte*>(buffer), range.size());
  if (values && !writing_as_metadata_) {
    write_values(range, bytes);
    return;
  }
  const std::uint64_t flushed_end = std::clamp(space_.flushed_end(), range.begin, range.end);
  held_.write(range.begin, bytes.first(flushed_end - range.begin));
  store(flushed_end, bytes.subspan(flushed_end - range.begin));
  if (values) {
    values_first_ = values_first_ || (flushed_end < range.end && journal_.confirmed_size() != 0);
  } else {
    journal_.note_new_metadata({.begin = flushed_end, .end = range.end});
  }
  if (held_.size() > most_held_bytes) {
    store_held(false);
    needs_flush_ = true;
  }
}

// HDF5 counts heaps and large attributes as values, and may evict a heap during any call.
void VirtualFile::write_values(proto::Range range, std::span<const std::byte> bytes) {
  if (!writing_plain_ || !manages_space_ || has_signature(bytes, "GCOL")) {
    preserve({&range, 1});
    values_first_ = values_first_ || journal_.confirmed_size() != 0;
  }
  // A heap that grows past the flushed end of the file is unreadable on disk until the next flush.
  needs_flush_ = needs_flush_ || (range.begin < space_.flushed_end() && range.end > space_.flushed_end());
  held_.forget(range.begin, range.end);
  store(range.begin, bytes);
}

void VirtualFile::store(std::uint64_t address, std::span<const std::byte> bytes) {
  if (discarding_ || bytes.empty()) {
    return;
  }
  const proto::Range range{.begin = address, .end = address + bytes.size()};
  note_result(bytes_.write(address, bytes));
  written_end_ = std::max(written_end_, range.end);
  if (unflushed_writes_ != nullptr) {
    unflushed_writes_->note(range, 0);
  }
}

void VirtualFile::store_held(bool last) {
  const HeldWrites::Pieces pieces = held_.take();
  if (discarding_) {
    return;
  }
  std::vector<Journal::Overwrite> overwrites;
  for (const auto& [address, bytes] : pieces) {
    overwrites.push_back({.offset = address, .bytes = bytes});
  }
  std::ranges::stable_sort(overwrites, {}, overwrite_order);
  journal_.record(bytes_.descriptor(), overwrites, last);
  for (const auto& [address, bytes] : overwrites) {
    store(address, bytes);
  }
}

// This never asks the system for the file's size, because this node may not have seen what others wrote.
void VirtualFile::resize() {
  const std::uint64_t size = std::max(allocated_, journal_.confirmed_size());
  if (!discarding_ && (size != bytes_.size() || size != written_end_)) {
    note_result(bytes_.resize(size));
    written_end_ = size;
  }
}

void VirtualFile::extend() {
  if (allocated_ > bytes_.size()) {
    resize();
  }
}

void VirtualFile::note_result(int error_number) {
  if (error_number != 0) {
    note_failure(proto::system_reason(error_number));
  }
}

void VirtualFile::note_failure(std::string reason) {
  if (!discarding_) {
    discarding_ = true;
    write_failure_ = std::move(reason);
  }
}

}  // namespace millrace::server::hdf5
