#include "server/storage/journal/journal_file.hpp"

#include <endian.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "proto/base/errors.hpp"
#include "server/storage/journal/journal.pb.h"

namespace millrace::server {
namespace {

constexpr std::string_view journal_kind = "millrace journal ";
constexpr std::string_view journal_signature = "millrace journal 1\n";
constexpr std::string_view left_mark = "left";
constexpr std::uint64_t left_mark_at = journal_head_bytes - left_mark.size();

// It precedes each entry, and is little-endian.
struct EntryFrame {
  std::uint32_t length = 0;
  std::uint32_t crc32 = 0;
};

JournalEntry decode_entry(const std::string& bytes, std::string_view name) {
  stored::Entry in;
  bool sound = in.ParseFromString(bytes);
  JournalEntry entry{.provisional = in.provisional(),
                     .identity = in.identity(),
                     .serial = in.serial(),
                     .others_at = in.others_at(),
                     .own_identity = in.own_identity(),
                     .writer = {.host = in.writer().host(),
                                .process_table = in.writer().process_table(),
                                .pid = in.writer().pid(),
                                .start_time = in.writer().start_time(),
                                .lock_is_unreliable = in.writer().lock_is_unreliable()},
                     .shows_no_values = in.shows_no_values(),
                     .unseen = in.unseen()};
  if (in.has_checkpoint()) {
    entry.checkpoint = Checkpoint{.size = in.checkpoint().size()};
    for (const stored::Checksum& each : in.checkpoint().checksums()) {
      sound = sound && proto::checked_sum(each.offset(), each.length()) <= in.checkpoint().size();
      entry.checkpoint->checksums.push_back(
          {.range = {.begin = each.offset(), .end = each.offset() + each.length()}, .crc32 = each.crc32()});
    }
  }
  for (const stored::Change& each : in.changes()) {
    sound = sound && (each.after().empty() || each.after().size() == each.before().size());
    entry.changes.push_back({.offset = each.offset(), .before = each.before(), .after = each.after()});
  }
  if (!sound) {
    proto::fail(ErrorCode::bad_file, "the journal '", name, "' is damaged");
  }
  return entry;
}

// A crash may leave a new journal empty, or its first block as zeros.
Descriptor open_if_journal(const std::filesystem::path& path) {
  Descriptor file(::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!file && errno != ENOENT && errno != ELOOP && errno != ENAMETOOLONG) {
    fail_system(errno, "open", path.string());
  }
  if (struct stat status{}; !file || ::fstat(file.number(), &status) != 0 || !S_ISREG(status.st_mode)) {
    return {};
  }
  const std::string start = file.read(0, journal_kind.size(), path.string());
  const bool ours = journal_kind.starts_with(start) || start.find_first_not_of('\0') == std::string::npos;
  return ours ? std::move(file) : Descriptor();
}

}  // namespace

bool JournalEntry::shows_unconfirmed_values() const {
  return !checkpoint && !shows_no_values && !unseen &&
         std::ranges::any_of(changes, [](const ByteChange& change) { return !change.after.empty(); });
}

std::uint32_t crc32_of(std::string_view bytes, std::uint32_t start) {
  return bytes.empty() ? start : libdeflate_crc32(start, bytes.data(), bytes.size());
}

std::string identity_of(const Descriptor& file) {
  struct statx status {};
  ::statx(file.number(), "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status);
  return proto::concat(status.stx_ino, " ", status.stx_btime.tv_sec, " ", status.stx_btime.tv_nsec);
}

std::string encode_entry(const JournalEntry& entry) {
  stored::Entry out;
  if (entry.checkpoint) {
    out.mutable_checkpoint()->set_size(entry.checkpoint->size);
    for (const Checksum& checksum : entry.checkpoint->checksums) {
      stored::Checksum* added = out.mutable_checkpoint()->add_checksums();
      added->set_offset(checksum.range.begin);
      added->set_length(checksum.range.size());
      added->set_crc32(checksum.crc32);
    }
  }
  for (const ByteChange& change : entry.changes) {
    stored::Change* added = out.add_changes();
    added->set_offset(change.offset);
    added->set_before(change.before);
    added->set_after(change.after);
  }
  out.set_provisional(entry.provisional);
  out.set_identity(entry.identity);
  out.set_serial(entry.serial);
  out.set_own_identity(entry.own_identity);
  out.set_others_at(entry.others_at);
  out.set_shows_no_values(entry.shows_no_values);
  out.set_unseen(entry.unseen);
  if (entry.writer.pid != 0) {
    stored::Writer& writer = *out.mutable_writer();
    writer.set_host(entry.writer.host);
    writer.set_process_table(entry.writer.process_table);
    writer.set_pid(entry.writer.pid);
    writer.set_start_time(entry.writer.start_time);
    writer.set_lock_is_unreliable(entry.writer.lock_is_unreliable);
  }
  return out.SerializeAsString();
}

JournalEnd write_entry(const Descriptor& journal, JournalEnd end, std::string_view encoded,
                       std::string_view name) {
  const std::uint32_t crc32 = crc32_of(encoded, end.crc32);
  const EntryFrame frame{.length = htole32(static_cast<std::uint32_t>(encoded.size())),
                         .crc32 = htole32(crc32)};
  std::string bytes(end.offset == 0 ? journal_signature : "");
  bytes.append(reinterpret_cast<const char*>(&frame), sizeof frame).append(encoded);
  journal.write(std::as_bytes(std::span(bytes)), end.offset, "write the journal of", name);
  return {.offset = end.offset + bytes.size(), .crc32 = crc32};
}

void mark_as_left(const Descriptor& journal, std::string_view name) {
  journal.write(std::as_bytes(std::span(left_mark)), left_mark_at, "write the journal of", name);
}

void fail_without_journal(int error_number, const std::filesystem::path& journal, std::string_view name) {
  fail_system(error_number,
              proto::concat("make the journal '", journal.filename().string(), "', which is needed to write"),
              name);
}

bool JournalReader::is_left() const {
  return file_.read(left_mark_at, left_mark.size(), name_) == left_mark;
}

JournalReader::JournalReader(const std::filesystem::path& path) : name_(path), file_(open_if_journal(path)) {
  const std::string start = file_ ? file_.read(0, journal_signature.size(), name_) : "";
  if (start.size() < journal_signature.size() || !start.starts_with(journal_kind)) {
    return;
  }
  if (start != journal_signature) {
    proto::fail(ErrorCode::unsupported, "the journal '", name_, "' is of a later version of Millrace");
  }
  const std::uint64_t size = file_.size(name_);
  for (JournalEnd end{.offset = start.size()}; end.offset != 0 && end.offset < size - sizeof(EntryFrame);) {
    EntryFrame frame;
    file_.read_into(std::as_writable_bytes(std::span(&frame, 1)), end.offset, "read", name_);
    const proto::Range body{.begin = end.offset + sizeof frame,
                            .end = end.offset + sizeof frame + le32toh(frame.length)};
    if (body.empty() || body.end > size ||
        crc32_of(file_.read(body.begin, body.size(), name_), end.crc32) != le32toh(frame.crc32)) {
      break;
    }
    entries_.push_back(body);
    end = {.offset = entries_.size() == 1 ? (*this)[0].others_at : body.end, .crc32 = le32toh(frame.crc32)};
  }
}

JournalEntry JournalReader::operator[](std::size_t number) const {
  return decode_entry(file_.read(entries_[number].begin, entries_[number].size(), name_), name_);
}

void remove_journal(const std::filesystem::path& path) {
  if (open_if_journal(path)) {
    check_system(::unlink(path.c_str()), "remove", path.string());
  }
}

}  // namespace millrace::server
