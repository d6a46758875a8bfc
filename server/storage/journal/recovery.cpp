#include "server/storage/journal/recovery.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bitset>
#include <functional>
#include <span>
#include <unordered_map>

#include "server/storage/files/caching.hpp"
#include "server/storage/files/side_files.hpp"
#include "server/storage/journal/journal_file.hpp"
#include "server/storage/values/written_ranges.hpp"

namespace millrace::server {
namespace {

class OffsetSet {
 public:
  bool contains(std::uint64_t offset) const {
    const auto page = pages_.find(offset / page_bytes);
    return page != pages_.end() && page->second[offset % page_bytes];
  }
  void insert(std::uint64_t offset) { pages_[offset / page_bytes].set(offset % page_bytes); }

 private:
  static constexpr std::size_t page_bytes = 4096;
  std::unordered_map<std::uint64_t, std::bitset<page_bytes>> pages_;
};

class Restorer {
 public:
  Restorer(const Descriptor& file, const JournalReader& journal, Checkpoint confirmed, std::string_view name)
      : file_(file),
        journal_(journal),
        confirmed_(std::move(confirmed)),
        name_(name),
        size_(file.size(name)) {
    for_each_change([&](const ByteChange& change) {
      if (change.after.empty()) {
        unchecked_.insert(change.range());
      }
    });
  }

  // Whether the file holds all metadata of a sync that the journal announced.
  bool has_reached_announced() const {
    const std::optional<Checkpoint> announced =
        journal_.size() > 1 ? journal_[journal_.size() - 1].checkpoint : std::nullopt;
    if (!announced || size_ < announced->size) {
      return false;
    }
    bool reached = std::ranges::all_of(announced->checksums, [&](const Checksum& checksum) {
      return crc32_of(read(checksum.range)) == checksum.crc32;
    });
    for (const ByteChange& change : journal_[journal_.size() - 1].changes) {
      reached = reached && read(change.range()) == change.after;
    }
    OffsetSet seen;
    for_each_checked_byte([&](std::uint64_t offset, char found, char /*before*/, char after) {
      reached = reached && (seen.contains(offset) || found == after);
      seen.insert(offset);
    });
    return reached;
  }

  // Whether each byte that the journal records has its old or its new value, and undoing the changes would
  // give the confirmed header.
  bool describes_file() const {
    bool described =
        unchecked_.missing({.begin = std::min(size_, confirmed_.size), .end = confirmed_.size}).empty();
    OffsetSet explained;
    for_each_checked_byte([&](std::uint64_t offset, char found, char before, char after) {
      if (found == before || found == after) {
        explained.insert(offset);
      }
    });
    for_each_checked_byte(
        [&](std::uint64_t offset, char, char, char) { described = described && explained.contains(offset); });
    return described && std::ranges::all_of(confirmed_.checksums, [&](const Checksum& checksum) {
             return crc32_of(read_undone(checksum.range)) == checksum.crc32;
           });
  }

  // Whether undoing the changes would alter nothing that a reader sees.
  bool looks_confirmed() const {
    RangeSet seen;
    for (std::size_t number = 1; number < journal_.size(); ++number) {
      const JournalEntry entry = journal_[number];
      for (const ByteChange& change :
           std::span(entry.changes).first(entry.unseen ? 0 : entry.changes.size())) {
        for (const proto::Range part : seen.missing(change.range())) {
          if (read(part) != std::string_view(change.before).substr(part.begin - change.offset, part.size())) {
            return false;
          }
        }
        seen.insert(change.range());
      }
    }
    return true;
  }

  std::string confirmed_header() const {
    return confirmed_.checksums.empty() ? "" : read_undone(confirmed_.checksums.front().range);
  }

  void undo() const {
    for_each_change([&](const ByteChange& change) {
      file_.write(std::as_bytes(std::span(change.before)), change.offset, "restore", name_);
    });
    file_.resize(confirmed_.size, name_);
  }

 private:
  std::string read(proto::Range range) const {
    std::string bytes = file_.read(range.begin, range.size(), name_);
    bytes.resize(range.size());
    return bytes;
  }

  std::string read_undone(proto::Range range) const {
    std::string bytes = read(range);
    for_each_change([&](const ByteChange& change) {
      const std::uint64_t first = std::max(change.offset, range.begin);
      if (first < std::min(change.range().end, range.end)) {
        change.before.copy(&bytes[first - range.begin], range.end - first, first - change.offset);
      }
    });
    return bytes;
  }

  // Visits the latest entry first.
  void for_each_change(const std::function<void(const ByteChange&)>& visit) const {
    for (std::size_t number = journal_.size(); number-- > 1;) {
      if (const JournalEntry entry = journal_[number]; !entry.provisional || number + 1 == journal_.size()) {
        std::ranges::for_each(entry.changes, visit);
      }
    }
  }

  void for_each_checked_byte(
      const std::function<void(std::uint64_t, char found, char before, char after)>& visit) const {
    for_each_change([&](const ByteChange& change) {
      for (const proto::Range part : unchecked_.missing(change.range())) {
        const std::string found = read(part);
        for (std::uint64_t offset = part.begin; offset < part.end; ++offset) {
          visit(offset, found[offset - part.begin], change.before[offset - change.offset],
                change.after[offset - change.offset]);
        }
      }
    });
  }

  const Descriptor& file_;
  const JournalReader& journal_;
  Checkpoint confirmed_;
  std::string_view name_;
  std::uint64_t size_;
  RangeSet unchecked_;  // where anything may have been written
};

// In a shared directory, a journal must not let its owner change a file that they cannot write.
bool may_change(const Descriptor& journal, const Descriptor& file) {
  struct stat author {};
  struct stat subject {};
  if (::fstat(journal.number(), &author) != 0 || ::fstat(file.number(), &subject) != 0) {
    return false;
  }
  return author.st_uid == subject.st_uid || author.st_uid == ::geteuid() || author.st_uid == 0 ||
         (subject.st_mode & S_IWOTH) != 0 ||
         ((subject.st_mode & S_IWGRP) != 0 && author.st_gid == subject.st_gid);
}

// An original journal applies only to the inode that it was made for. A copied journal may belong to a copy
// of the file, and then only the content can tell.
bool may_be_of(const JournalReader& journal, const Descriptor& file) {
  const JournalEntry first = journal[0];
  return first.identity == identity_of(file) || first.own_identity != identity_of(journal.descriptor());
}

bool shows_unconfirmed_values(const JournalReader& journal) {
  for (std::size_t number = 1; number < journal.size(); ++number) {
    if (journal[number].shows_unconfirmed_values()) {
      return true;
    }
  }
  return false;
}

Examination compare_with_journal(const JournalReader& journal, const Descriptor& file, std::string_view name,
                                 LastSync last_sync) {
  if (journal.size() == 0) {
    return {};  // its writer ended before the first entry was whole
  }
  const JournalEntry first = journal[0];
  if (!may_change(journal.descriptor(), file) || !may_be_of(journal, file)) {
    return {.outcome = Recovery::other_content};
  }
  if (!first.checkpoint) {
    return {.outcome = Recovery::nothing_confirmed};
  }
  drop_cache(file);
  const Restorer restorer(file, journal, *first.checkpoint, name);
  if (last_sync == LastSync::unknown && restorer.has_reached_announced()) {
    return {.outcome = Recovery::last_sync_kept};
  }
  const bool shows = shows_unconfirmed_values(journal);
  if (!restorer.describes_file()) {
    return {.outcome = Recovery::other_content, .shows_unconfirmed_values = shows};
  }
  const bool unchanged = restorer.looks_confirmed();
  return {.outcome = Recovery::restored,
          .shows_unconfirmed_values = shows && !unchanged,
          .is_as_confirmed = unchanged,
          .header = restorer.confirmed_header()};
}

}  // namespace

std::optional<std::filesystem::path> find_journal(const Descriptor& file, const std::filesystem::path& path) {
  const JournalReader own(journal_path(path));
  const auto is_original_of_file = [&](const JournalReader& journal) {
    return journal.size() > 0 && journal[0].identity == identity_of(file);
  };
  if (is_original_of_file(own)) {
    return journal_path(path);
  }
  const std::filesystem::path renamed = journal_path(partial_path(path));
  const JournalReader journal(renamed);
  std::error_code ignored;
  const bool may_be_copy =
      !own.exists() && journal.size() > 0 && may_be_of(journal, file) && !exists(partial_path(path), ignored);
  if (is_original_of_file(journal) || may_be_copy) {
    return renamed;
  }
  return own.exists() ? std::optional(journal_path(path)) : std::nullopt;
}

Examination examine(const Descriptor& file, const std::filesystem::path& path, std::string_view name,
                    LastSync last_sync) {
  const std::optional<std::filesystem::path> journal = find_journal(file, path);
  if (!journal) {
    return {};
  }
  const JournalReader reader(*journal);
  Examination found = compare_with_journal(reader, file, name, last_sync);
  // A copied journal under the partial file's name is taken for this file's only if the content proves it.
  const bool proven = found.outcome == Recovery::restored || found.outcome == Recovery::last_sync_kept;
  if (!proven && *journal != journal_path(path) && reader[0].identity != identity_of(file)) {
    found = {.outcome = Recovery::other_content};
  }
  found.journal = *journal;
  return found;
}

Recovery recover(const Descriptor& file, const std::filesystem::path& path, std::string_view name,
                 LastSync last_sync) {
  const Examination found = examine(file, path, name, last_sync);
  if (found.journal.empty() || found.outcome == Recovery::other_content ||
      found.outcome == Recovery::nothing_confirmed) {
    return found.outcome;
  }
  if (const JournalReader journal(found.journal); found.outcome == Recovery::last_sync_kept) {
    file.resize(journal[journal.size() - 1].checkpoint.value_or(Checkpoint{}).size, name);
  } else if (found.outcome == Recovery::restored) {
    Restorer(file, journal, journal[0].checkpoint.value_or(Checkpoint{}), name).undo();
  }
  file.sync(name);
  remove_journal(found.journal);
  return found.outcome;
}

}  // namespace millrace::server
