#include "server/storage/hdf5/file/crash_safe_io.hpp"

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

}  // namespace

CrashSafeIo::CrashSafeIo(FileBytes& bytes, UnflushedWrites* unflushed, Journal& journal, ClosedFile closed)
    : bytes_(bytes),
      unflushed_writes_(unflushed),
      journal_(journal),
      allocator_(bytes, unflushed, std::move(closed.space)),
      held_(std::move(closed.held)),
      written_end_(bytes.size()),
      values_first_(closed.values_first) {}

bool CrashSafeIo::note_writable(hid_t file) {
  const Handle properties(H5Fget_create_plist(file), "inspect the file");
  H5F_info2_t info{};
  hsize_t base = 0;
  H5F_fspace_strategy_t strategy{};
  hbool_t stored = false;
  check(H5Fget_info2(file, &info), "inspect the file");
  check(H5Pget_userblock(properties, &base), "inspect the file");
  check(H5Pget_file_space_strategy(properties, &strategy, &stored, nullptr), "inspect the file");
  file_ = file;
  superblock_ = {.begin = base, .end = base + info.super.super_size};
  journal_.note_layout(superblock_, bytes_.size());
  allocator_.note_writable(strategy != H5F_FSPACE_STRATEGY_PAGE && !stored);
  const bool marks_writers = info.super.version >= 3;  // readers refuse the file while it is open for writing
  return !marks_writers && allocator_.manages_space();
}

std::optional<proto::Range> CrashSafeIo::intercept(const std::function<void(void*)>& transfer) {
  intercepted_.reset();
  transfer(&no_buffer);
  return intercepted_;
}

std::optional<proto::Range> CrashSafeIo::place_chunk(proto::Range old, std::uint32_t writer,
                                                     const std::function<void(void*)>& transfer) {
  const bool flushed = !old.empty() && allocator_.is_flushed(old.begin);
  const bool kept = allocator_.move_chunk(old, writer, [&] { intercept(transfer); });
  values_first_ = values_first_ || flushed;
  if (flushed && kept) {
    preserve({&old, 1});  // HDF5 may have given the space to this very chunk
    needs_flush_ = true;
  }
  return intercepted_;
}

void CrashSafeIo::write_as(Content content, const std::function<void()>& write) {
  const Content before = std::exchange(content_, content);
  try {
    write();
  } catch (...) {
    content_ = before;
    throw;
  }
  content_ = before;
}

void CrashSafeIo::write_filtered(const std::function<void()>& write) {
  read_flushed_values_ = false;
  write();
  preserve_free_space();
  values_first_ = values_first_ || read_flushed_values_;
  needs_flush_ = needs_flush_ || read_flushed_values_;
}

void CrashSafeIo::preserve(std::span<const proto::Range> ranges) {
  if (state_ == State::storing) {
    journal_.preserve(bytes_.descriptor(), ranges);
  }
}

void CrashSafeIo::preserve_tails(std::span<const proto::Range> tails,
                                 std::span<const std::uint64_t> headers) {
  constexpr std::uint64_t bytes_with_lengths = 128;  // a dataset's header begins with its dataspace
  std::vector<proto::Range> counts;
  for (const std::uint64_t address : headers) {
    counts.push_back(
        {.begin = superblock_.begin + address, .end = superblock_.begin + address + bytes_with_lengths});
  }
  if (state_ == State::storing) {
    journal_.preserve_unseen(bytes_.descriptor(), tails, counts);
  }
}

void CrashSafeIo::prepare_direct_write(proto::Range range) {
  held_.forget(range.begin, range.end);
  if (!allocator_.manages_space()) {
    preserve({&range, 1});
  }
}

std::vector<proto::Range> CrashSafeIo::free_sections(H5FD_mem_t kind) const {
  const auto count =
      static_cast<std::size_t>(check(H5Fget_free_sections(file_, kind, 0, nullptr), "list free space"));
  std::vector<H5F_sect_info_t> sections(count);
  if (count > 0) {
    check(H5Fget_free_sections(file_, kind, count, sections.data()), "list free space");
  }
  std::vector<proto::Range> ranges;
  ranges.reserve(count);
  for (const H5F_sect_info_t& section : sections) {
    ranges.push_back(
        {.begin = superblock_.begin + section.addr, .end = superblock_.begin + section.addr + section.size});
  }
  return ranges;
}

void CrashSafeIo::preserve_free_space() {
  if (journal_.confirmed_size() != 0 && allocator_.manages_space()) {
    preserve(free_sections(H5FD_MEM_DRAW));
  }
}

void CrashSafeIo::begin_flush() {
  write_as(Content::metadata, [&] { check(H5Fflush(file_, H5F_SCOPE_LOCAL), "flush the file"); });
}

// The list is written last, because it frees space that the old metadata points to.
void CrashSafeIo::finish_flush() {
  const std::string list = allocator_.note_flush(journal_.is_syncing() ? 0 : journal_.confirmed_size());
  resize();
  journal_.note_layout(superblock_, allocator_.space().size);
  store_held(true);
  store(allocator_.space().size - list.size(), std::as_bytes(std::span(list)));
  values_first_ = false;
  needs_flush_ = false;
}

// HDF5 gives some metadata its place only in a flush. After one, closing allocates nothing.
void CrashSafeIo::prepare_close() {
  if (allocator_.manages_space()) {
    begin_flush();
    allocator_.note_forgotten(free_sections(H5FD_MEM_DEFAULT));
  }
}

ClosedFile CrashSafeIo::finish_close(std::uint64_t most_kept_bytes) {
  if (most_kept_bytes == 0 || held_.size() > most_kept_bytes) {
    finish_flush();
  } else {
    allocator_.note_unflushed_close();
    resize();
  }
  return {.space = allocator_.space(), .held = std::move(held_), .values_first = values_first_};
}

int CrashSafeIo::read(bool values, proto::Range range, void* buffer) {
  if (buffer == &no_buffer) {
    intercepted_ = range;
    return 0;
  }
  if (state_ == State::cut_off) {
    return EBADF;
  }
  ++reads_;
  if (reads_ < most_reads_as_progress) {
    ForkServer::note_progress();
  }
  if (values) {
    bytes_.revalidate();
    read_flushed_values_ = read_flushed_values_ || allocator_.is_flushed(range.begin);
  }
  const std::span bytes(static_cast<std::byte*>(buffer), range.size());
  const int error_number = bytes_.read(range.begin, bytes);
  held_.patch(range.begin, bytes);
  return error_number;
}

// HDF5's cache evicts metadata in any order, so what it writes between flushes is not consistent.
void CrashSafeIo::write(bool values, proto::Range range, const void* buffer) {
  if (buffer == &no_buffer) {
    intercepted_ = range;
    return;
  }
  const std::span bytes(static_cast<const std::byte*>(buffer), range.size());
  if (values && content_ == Content::unwanted_fill && !has_signature(bytes, "GCOL")) {
    return;
  }
  if (values && (content_ == Content::unknown || content_ == Content::plain_values)) {
    write_values(range, bytes);
    return;
  }
  // A new file begins with a zero until it is flushed, so that no program takes it for netCDF under any name.
  const bool is_new_signature = range.begin == 0 && !range.empty() && !allocator_.is_flushed(0);
  const proto::Range rest{.begin = is_new_signature ? 1 : range.begin, .end = range.end};
  held_.write(range.begin, bytes.first(rest.begin - range.begin));
  for (const proto::Range part : allocator_.space().free.flushed_parts(rest)) {
    held_.write(part.begin, bytes.subspan(part.begin - range.begin, part.size()));
  }
  for (const proto::Range part : allocator_.space().free.unflushed_parts(rest)) {
    store(part.begin, bytes.subspan(part.begin - range.begin, part.size()));
    values_first_ = values_first_ || (values && journal_.confirmed_size() != 0);
  }
  if (held_.size() > most_held_bytes) {
    store_held(false);
    needs_flush_ = true;
  }
}

// Plain values need no journal. But HDF5 may evict a heap during any call.
void CrashSafeIo::write_values(proto::Range range, std::span<const std::byte> bytes) {
  if (content_ != Content::plain_values || !allocator_.manages_space() || has_signature(bytes, "GCOL")) {
    preserve({&range, 1});
    values_first_ = values_first_ || journal_.confirmed_size() != 0;
  }
  // A heap that grows past the flushed end of the file is unreadable on disk until the next flush.
  const std::uint64_t flushed_end = allocator_.space().free.flushed_end();
  needs_flush_ = needs_flush_ || (range.begin < flushed_end && range.end > flushed_end);
  held_.forget(range.begin, range.end);
  store(range.begin, bytes);
}

void CrashSafeIo::store(std::uint64_t address, std::span<const std::byte> bytes) {
  if (state_ != State::storing || bytes.empty()) {
    return;
  }
  const proto::Range range{.begin = address, .end = address + bytes.size()};
  note_result(bytes_.write(address, bytes));
  written_end_ = std::max(written_end_, range.end);
  if (unflushed_writes_ != nullptr) {
    unflushed_writes_->note_bytes(range, 0);
  }
}

void CrashSafeIo::store_held(bool last) {
  const HeldWrites::Pieces pieces = held_.take();
  if (state_ != State::storing) {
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
void CrashSafeIo::resize() {
  const std::uint64_t size =
      std::max({allocator_.allocated(), allocator_.space().size, journal_.confirmed_size()});
  if (state_ == State::storing && (size != bytes_.size() || size != written_end_)) {
    note_result(bytes_.resize(size));
    written_end_ = size;
  }
}

void CrashSafeIo::extend() {
  if (allocator_.allocated() > bytes_.size()) {
    resize();
  }
}

void CrashSafeIo::note_result(int error_number) {
  if (error_number != 0) {
    note_failure(proto::system_reason(error_number));
  }
}

void CrashSafeIo::note_failure(std::string reason) {
  if (state_ == State::storing) {
    state_ = State::discarding;
    write_failure_ = std::move(reason);
  }
}

}  // namespace millrace::server::hdf5
