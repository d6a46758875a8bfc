// A journal as it is stored: a signature, and then entries with a chain of checksums.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "proto/model/shares.hpp"
#include "server/storage/journal/writer.hpp"
#include "server/system/descriptor.hpp"

namespace millrace::server {

// Bytes of the data file that are about to be overwritten.
struct ByteChange {
  std::uint64_t offset = 0;
  std::string before;
  std::string after;  // empty if anything may be written there

  proto::Range range() const { return {.begin = offset, .end = offset + before.size()}; }
};

struct Checksum {
  proto::Range range;
  std::uint32_t crc32 = 0;
};

// The data file's size and checksums at a sync. The first checksum is of its classic header or HDF5
// superblock.
struct Checkpoint {
  std::uint64_t size = 0;
  std::vector<Checksum> checksums;
};

// The first entry's checkpoint is the confirmed state; if it has none, nothing is confirmed. A checkpoint in
// the last entry announces a sync that had begun.
struct JournalEntry {
  std::optional<Checkpoint> checkpoint;
  std::vector<ByteChange> changes;
  bool provisional = false;      // it counts only while it is the last
  std::string identity;          // in the first entry: identity_of() the data file
  std::uint64_t serial = 0;      // in the first entry: makes older entries fail their checksums
  std::uint64_t others_at = 0;   // in the first entry: the offset of the second, or 0
  std::string own_identity;      // in the first entry: identity_of() the journal
  Writer writer;                 // in the first entry
  bool shows_no_values = false;  // the changes add neither records nor variables
  bool unseen = false;           // the confirmed metadata shows no reader what these changes overwrite

  // Whether other programs, after these changes, see values that no sync is confirming.
  bool shows_unconfirmed_values() const;
};

std::uint32_t crc32_of(std::string_view bytes, std::uint32_t start = 0);

// The inode number and, where the file system has it, the time of birth.
std::string identity_of(const Descriptor& file);

// Where the next entry goes.
struct JournalEnd {
  std::uint64_t offset = 0;
  std::uint32_t crc32 = 0;
};

// The first entry lies within this many bytes, which a disk writes whole or not at all.
constexpr std::uint64_t journal_head_bytes = 512;

std::string encode_entry(const JournalEntry& entry);
JournalEnd write_entry(const Descriptor& journal, JournalEnd end, std::string_view encoded,
                       std::string_view name);

// Marks a journal that its writer leaves behind while the process goes on.
void mark_as_left(const Descriptor& journal, std::string_view name);

[[noreturn]] void fail_without_journal(int error_number, const std::filesystem::path& journal,
                                       std::string_view name);

// Holds one entry in memory at a time.
class JournalReader {
 public:
  // Throws if the journal is of a later version. The entries end before the first that is torn.
  explicit JournalReader(const std::filesystem::path& path);

  bool exists() const { return static_cast<bool>(file_); }  // false too for another kind of file
  bool is_left() const;                                     // see mark_as_left()
  const Descriptor& descriptor() const { return file_; }
  std::size_t size() const { return entries_.size(); }
  JournalEntry operator[](std::size_t number) const;

 private:
  std::string name_;
  Descriptor file_;
  std::vector<proto::Range> entries_;
};

// Leaves a file of that name alone if it is no journal.
void remove_journal(const std::filesystem::path& path);

}  // namespace millrace::server
