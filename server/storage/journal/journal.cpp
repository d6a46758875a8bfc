#include "server/storage/journal/journal.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <tuple>

#include "proto/base/errors.hpp"
#include "server/storage/files/side_files.hpp"
#include "server/system/log.hpp"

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

Descriptor Journal::open(const Descriptor& file) {
  constexpr int flags = O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
  Descriptor journal(::open(path_.c_str(), flags));
  if (journal) {
    return journal;
  }
  follow_renamed_directory(file);
  return {path_, flags | O_CREAT, "open the journal of", name_};
}

void Journal::start(const std::filesystem::path& path, const Descriptor& file, bool confirmed) {
  stop();
  const std::filesystem::path wanted = journal_path(path);
  remove_journal(wanted);
  const Descriptor journal(::open(wanted.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (const int reason = errno; !journal) {
    if (reason != EEXIST && reason != EACCES && reason != EPERM && reason != ENAMETOOLONG) {
      fail_system(reason, "create the journal of", name_);
    }
    log_warning(proto::concat("'", name_,
                              "' is written without a journal, and a crash may damage it: cannot create '",
                              wanted.string(), "': ", proto::system_reason(reason)));
    return;
  }
  path_ = wanted;
  first_.identity = identity_of(file);
  first_.own_identity = identity_of(journal);
  if (struct stat status{}; ::fstat(file.number(), &status) == 0) {
    // Whoever may write the file may have to recover it.
    std::ignore = ::fchown(journal.number(), static_cast<uid_t>(-1), status.st_gid);
    ::fchmod(journal.number(), status.st_mode & 0666);
  }
  restart(journal, confirmed ? std::optional(checkpoint(file, {})) : std::nullopt);
}

void Journal::check_header(const Descriptor& file) const {
  if (!first_.checkpoint || first_.others_at != 0) {
    return;
  }
  const Checksum& header = first_.checkpoint->checksums.front();
  if (crc32_of(read_padded(file, header.range, name_)) != header.crc32) {
    proto::fail(ErrorCode::storage, "'", name_, "' was overwritten by another program while it was open");
  }
}

void Journal::remove(const Descriptor& file) {
  if (path_.empty()) {
    return;
  }
  follow_renamed_directory(file);
  const int result = ::unlink(path_.c_str());
  if (result != 0 && errno != ENOENT) {
    fail_system(errno, "remove the journal of", name_);
  }
  stop();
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
  new_metadata_ = {};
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
}

void Journal::note_layout(proto::Range header, std::uint64_t size) {
  header_ = header;
  least_size_ = size;
}

void Journal::note_new_metadata(proto::Range range) {
  if (confirmed_size_ != 0) {
    new_metadata_.insert(range);
  }
}

proto::Range Journal::confirmed_part(proto::Range range) const {
  return {.begin = range.begin, .end = std::clamp(confirmed_size_, range.begin, range.end)};
}

// The checkpoint of the file as it will be after the overwrites.
Checkpoint Journal::checkpoint(const Descriptor& file, std::span<const Overwrite> overwrites) const {
  std::vector<Overwrite> sorted(overwrites.begin(), overwrites.end());
  std::ranges::sort(sorted, {}, &Overwrite::offset);
  const auto checksum_of = [&](proto::Range range) {
    std::string bytes = read_padded(file, range, name_);
    const auto end_of = [](const Overwrite& each) { return each.offset + each.bytes.size(); };
    for (auto each = std::ranges::upper_bound(sorted, range.begin, {}, end_of);
         each != sorted.end() && each->offset < range.end; ++each) {
      const std::uint64_t first = std::max(each->offset, range.begin);
      text_of(each->bytes).copy(&bytes[first - range.begin], range.end - first, first - each->offset);
    }
    return Checksum{.range = range, .crc32 = crc32_of(bytes)};
  };
  Checkpoint result{.size = std::max(least_size_, file.size(name_)), .checksums = {checksum_of(header_)}};
  for (const proto::Range range : new_metadata_.within({.begin = 0, .end = result.size})) {
    result.checksums.push_back(checksum_of(range));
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
    note_new_metadata({.begin = part.end, .end = offset + bytes.size()});
  }
  if (entry.changes.empty()) {
    return;
  }
  if (last && syncing_) {
    entry.checkpoint = checkpoint(file, overwrites);
  }
  append(file, entry, true);
}

void Journal::preserve(const Descriptor& file, std::span<const proto::Range> ranges) {
  std::vector<proto::Range> images;
  for (const proto::Range range : ranges) {
    for (proto::Range part : preserved_.missing(confirmed_part(range))) {
      for (; !part.empty(); part.begin += most_bytes_per_image) {
        images.push_back({.begin = part.begin, .end = std::min(part.end, part.begin + most_bytes_per_image)});
      }
    }
  }
  for (const proto::Range& image : images) {
    append(file, {.changes = {{.offset = image.begin, .before = read_padded(file, image, name_)}}},
           &image == &images.back());
  }
  for (const proto::Range image : images) {
    preserved_.insert(image);
  }
}

// While `change` runs, the range may hold any bytes, so a provisional entry saves all of it. The exact
// differences follow, which lets recover() check the bytes again.
void Journal::around(const Descriptor& file, proto::Range range, const std::function<void()>& change) {
  range = confirmed_part(range);
  if (range.empty()) {
    change();
    return;
  }
  JournalEntry image{.provisional = true};
  image.changes.push_back({.offset = range.begin, .before = read_padded(file, range, name_)});
  append(file, image, true);
  change();
  JournalEntry exact{.serial = first_.serial};  // an entry is never empty
  add_differences(range.begin, image.changes.front().before, read_padded(file, range, name_), exact.changes);
  append(file, exact, false);
}

}  // namespace millrace::server
