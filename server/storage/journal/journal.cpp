#include "server/storage/journal/journal.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "proto/base/errors.hpp"
#include "server/storage/files/permissions.hpp"
#include "server/storage/files/side_files.hpp"

namespace millrace::server {
namespace {

constexpr std::uint64_t most_bytes_per_image = 4U << 20;

std::string_view text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::string read_padded(const Descriptor& file, proto::Range range, std::string_view name) {
  std::string bytes = file.read(range.begin, range.size(), name);
  bytes.resize(range.size());
  return bytes;
}

// Adds the runs in which `before` and `after` differ. Runs that are a few bytes apart become one.
void add_differences(std::uint64_t offset, std::string_view before, std::string_view after,
                     std::vector<ByteChange>& changes) {
  constexpr std::size_t widest_gap = 8;
  for (std::size_t begin = 0; begin < before.size(); ++begin) {
    if (before[begin] == after[begin]) {
      continue;
    }
    std::size_t end = begin + 1;
    for (std::size_t at = end; at < std::min(before.size(), end + widest_gap); ++at) {
      end = before[at] != after[at] ? at + 1 : end;
    }
    changes.push_back({.offset = offset + begin,
                       .before = std::string(before.substr(begin, end - begin)),
                       .after = std::string(after.substr(begin, end - begin))});
    begin = end - 1;
  }
}

}  // namespace

// The model may have renamed the directory.
void Journal::follow_renamed_directory(const Descriptor& file) {
  std::error_code error;
  if (file && !exists(path_, error)) {
    const std::filesystem::path moved =
        std::filesystem::read_symlink(file.link(), error).replace_filename(path_.filename());
    path_ = exists(moved, error) ? moved : path_;
  }
}

// Whoever recovers a file removes its journal, so a writer that was taken for dead finds out here.
Descriptor Journal::open(const Descriptor& file) {
  constexpr int flags = O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
  Descriptor journal(::open(path_.c_str(), flags));
  if (!journal) {
    follow_renamed_directory(file);
    journal = Descriptor(::open(path_.c_str(), flags));
  }
  if (!journal && errno != ENOENT && errno != ESTALE) {
    fail_system(errno, "open the journal of", name_);
  }
  if (!journal || (lock_ && !lock_->is_of(journal))) {
    disturbance_.keep(Error(ErrorCode::storage,
                            proto::concat("'", name_,
                                          "' was recovered or replaced by another program, or its journal "
                                          "was removed, while it was open")));
    disturbance_.rethrow();
  }
  return journal;
}

void Journal::start(const std::filesystem::path& path, const Descriptor& file, bool confirmed) {
  stop();
  const std::filesystem::path wanted = journal_path(path);
  const Permissions permissions = Permissions::like(file.link());  // whoever may write it may recover it
  Descriptor journal(
      ::open(wanted.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, permissions.initial_mode()));
  if (!journal) {
    fail_without_journal(errno, wanted, name_);
  }
  try {
    first_.writer = become_writer(journal, name_);
    permissions.give_to(journal);
    first_.identity = identity_of(file);
    first_.own_identity = identity_of(journal);
    restart(journal, confirmed ? std::optional(checkpoint(file, {})) : std::nullopt);
    lock_ = std::make_shared<WriterLock>(std::move(journal), name_);
  } catch (const Error&) {
    ::unlink(wanted.c_str());
    stop();
    throw;
  }
  path_ = wanted;
}

void Journal::note_size(const Descriptor& file) noexcept {
  struct stat status {};
  if (confirmed_size_ == 0 || ::fstat(file.number(), &status) != 0) {
    return;
  }
  if (static_cast<std::uint64_t>(status.st_size) < confirmed_size_) {
    disturbance_.keep(
        Error(ErrorCode::storage,
              proto::concat("'", name_, "' was overwritten or cut by another program while it was open")));
  }
}

void Journal::stamp() const noexcept {
  if (shows_unconfirmed_values_) {
    ::utimensat(AT_FDCWD, path_.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
  }
}

void Journal::check_undisturbed(const Descriptor& file) {
  if (path_.empty()) {
    return;
  }
  open(file);
  if (file) {
    note_size(file);
    check_header(file);
  }
  disturbance_.rethrow();
}

void Journal::check_header(const Descriptor& file) {
  if (!first_.checkpoint || first_.others_at != 0) {
    return;
  }
  const Checksum& header = first_.checkpoint->checksums.front();
  if (crc32_of(read_padded(file, header.range, name_)) != header.crc32) {
    disturbance_.keep(
        Error(ErrorCode::storage,
              proto::concat("'", name_, "' was overwritten by another program while it was open")));
  }
}

// The lock goes first, because NFS and FUSE keep a removed file that is in use under a hidden name.
void Journal::remove(const Descriptor& file) {
  if (path_.empty()) {
    return;
  }
  open(file);
  lock_.reset();
  const int result = ::unlink(path_.c_str());
  check_system(result, "remove the journal of", name_);
  stop();
}

void Journal::leave(const Descriptor& file) {
  if (!path_.empty()) {
    mark_as_left(open(file), name_);
    stop();
  }
}

void Journal::restart(const Descriptor& journal, std::optional<Checkpoint> confirmed) {
  former_entries_ =
      first_.others_at != 0 ? proto::Range{.begin = first_.others_at, .end = end_.offset} : proto::Range{};
  confirmed_size_ = confirmed ? confirmed->size : 0;
  first_.checkpoint = std::move(confirmed);
  first_.others_at = 0;
  ++first_.serial;
  write_entry(journal, {}, encode_entry(first_), name_);
  preserved_ = {};
  shows_unconfirmed_values_ = false;
  announced_.reset();
}

// If the last entry announced this checkpoint, recover() can tell that the file has reached it, so the
// journal need not be flushed here.
void Journal::confirm(const Descriptor& file) {
  syncing_ = false;
  if (path_.empty()) {
    return;
  }
  const Descriptor journal = open(file);
  const bool announced = announced_.has_value();
  Checkpoint reached = announced_ ? *announced_ : checkpoint(file, {});
  reached.checksums.resize(1);
  restart(journal, std::move(reached));
  if (!announced) {
    journal.sync(name_);
  }
}

// The second entry is always flushed, and with it the first.
void Journal::append(const Descriptor& file, const JournalEntry& entry, bool flushing) {
  announced_.reset();
  const Descriptor journal = open(file);
  const std::string encoded = encode_entry(entry);
  const bool second = first_.others_at == 0;
  if (second) {
    const bool fits_before =
        former_entries_.empty() || 2 * journal_head_bytes + encoded.size() <= former_entries_.begin;
    JournalEntry first = first_;
    first.others_at = fits_before ? journal_head_bytes : former_entries_.end;
    end_ = {.offset = first.others_at, .crc32 = write_entry(journal, {}, encode_entry(first), name_).crc32};
    first_ = std::move(first);
  }
  end_ = write_entry(journal, end_, encoded, name_);
  if (flushing || second) {
    journal.sync(name_);
  }
  announced_ = entry.checkpoint;
  shows_unconfirmed_values_ = shows_unconfirmed_values_ || entry.shows_unconfirmed_values();
}

void Journal::note_layout(proto::Range header, std::uint64_t size) {
  header_ = header;
  least_size_ = size;
}

proto::Range Journal::confirmed_part(proto::Range range) const {
  return {.begin = range.begin, .end = std::clamp(confirmed_size_, range.begin, range.end)};
}

// The checkpoint of the file as it will be after the overwrites.
Checkpoint Journal::checkpoint(const Descriptor& file, std::span<const Overwrite> overwrites) const {
  std::string header = read_padded(file, header_, name_);
  for (const auto& [offset, bytes] : overwrites) {
    const std::uint64_t first = std::max(offset, header_.begin);
    if (first < std::min(header_.end, offset + bytes.size())) {
      text_of(bytes).copy(&header[first - header_.begin], header_.end - first, first - offset);
    }
  }
  Checkpoint result{.size = std::max(least_size_, file.size(name_)),
                    .checksums = {{.range = header_, .crc32 = crc32_of(header)}}};
  // No change is recorded past the confirmed size, so checksums show whether those overwrites were made.
  for (const auto& [offset, bytes] : overwrites) {
    const std::uint64_t end = std::min(result.size, offset + bytes.size());
    if (offset < end && end > confirmed_size_) {
      result.checksums.push_back(
          {.range = {.begin = offset, .end = end}, .crc32 = crc32_of(text_of(bytes.first(end - offset)))});
    }
  }
  return result;
}

void Journal::record(const Descriptor& file, std::span<const Overwrite> overwrites, bool last) {
  if (confirmed_size_ == 0) {
    return;
  }
  JournalEntry entry;
  for (const auto& [offset, bytes] : overwrites) {
    const proto::Range part = confirmed_part({.begin = offset, .end = offset + bytes.size()});
    add_differences(offset, read_padded(file, part, name_), text_of(bytes), entry.changes);
  }
  if (entry.changes.empty()) {
    return;
  }
  if (last && syncing_) {
    file.sync(name_);  // recovery keeps an announced sync, so its values must have reached storage
    entry.checkpoint = checkpoint(file, overwrites);
  }
  append(file, entry, true);
}

void Journal::preserve(const Descriptor& file, std::span<const proto::Range> ranges) {
  save_images(file, ranges, {});
}

// A change that leaves bytes as they are makes recover() check them.
void Journal::preserve_unseen(const Descriptor& file, std::span<const proto::Range> ranges,
                              std::span<const proto::Range> counts) {
  const auto is_saved = [&](proto::Range range) { return preserved_.missing(confirmed_part(range)).empty(); };
  if (std::ranges::all_of(ranges, is_saved)) {
    return;
  }
  JournalEntry entry{.unseen = true};
  for (const proto::Range range : counts) {
    const std::string bytes = read_padded(file, confirmed_part(range), name_);
    entry.changes.push_back({.offset = range.begin, .before = bytes, .after = bytes});
  }
  save_images(file, ranges, std::move(entry));
}

// Adds the images to `entry`, and to as many further ones as keep each small.
void Journal::save_images(const Descriptor& file, std::span<const proto::Range> ranges, JournalEntry entry) {
  std::vector<proto::Range> images;
  for (const proto::Range range : ranges) {
    for (proto::Range part : preserved_.missing(confirmed_part(range))) {
      for (; !part.empty(); part.begin += most_bytes_per_image) {
        images.push_back({.begin = part.begin, .end = std::min(part.end, part.begin + most_bytes_per_image)});
      }
    }
  }
  std::uint64_t bytes = 0;
  for (const proto::Range& image : images) {
    entry.changes.push_back({.offset = image.begin, .before = read_padded(file, image, name_)});
    bytes += image.size();
    if (const bool last = &image == &images.back(); last || bytes >= most_bytes_per_image) {
      append(file, entry, last);
      entry.changes.clear();
      bytes = 0;
    }
  }
  for (const proto::Range image : images) {
    preserved_.insert(image);
  }
}

// While `change` runs, the range may hold any bytes, so a provisional entry saves all of it. The exact
// differences follow, which lets recover() check the bytes again.
void Journal::around(const Descriptor& file, proto::Range range, bool adds_variables,
                     const std::function<void()>& change) {
  range = confirmed_part(range);
  if (range.empty()) {
    change();
    return;
  }
  JournalEntry image{.provisional = true};
  image.changes.push_back({.offset = range.begin, .before = read_padded(file, range, name_)});
  append(file, image, true);
  change();
  JournalEntry exact{.serial = first_.serial, .shows_no_values = !adds_variables};  // an entry is never empty
  add_differences(range.begin, image.changes.front().before, read_padded(file, range, name_), exact.changes);
  append(file, exact, false);
}

}  // namespace millrace::server
