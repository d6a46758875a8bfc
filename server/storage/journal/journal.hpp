// The undo journal of a file that is being written, from which recover() restores what the last sync
// confirmed. It records only overwritten bytes, because everything that was added lies past the confirmed
// size.
#pragma once

#include <functional>
#include <span>

#include "server/storage/journal/journal_file.hpp"
#include "server/storage/values/written_ranges.hpp"

namespace millrace::server {

// Only aggregator 0 calls start(), and a journal that is not started writes nothing. Nothing here is
// collective, and no descriptor is kept between calls. `file` is always the data file.
class Journal {
 public:
  struct Overwrite {
    std::uint64_t offset = 0;
    std::span<const std::byte> bytes;
  };

  explicit Journal(std::string name) : name_(std::move(name)) {}

  // Makes the journal of the file at `path`. `confirmed` says whether all of the file is confirmed, or none
  // of it. If the journal cannot be created in the directory, this warns, and the journal stays idle.
  void start(const std::filesystem::path& path, const Descriptor& file, bool confirmed);
  void stop() { *this = Journal(name_, header_, least_size_); }  // keeps the journal's file
  void remove(const Descriptor& file);  // `file` is empty while the pool has closed it

  // Throws if the header is no longer the confirmed one, though nothing has been recorded since.
  void check_header(const Descriptor& file) const;

  // A sync calls begin_sync() before it stores its metadata, and confirm() once it has flushed the file.
  void begin_sync() { syncing_ = true; }
  void confirm(const Descriptor& file);

  // The rest is for backends.

  // Where the header or the superblock lies, and how long the file is, once its metadata is stored.
  void note_layout(proto::Range header, std::uint64_t size);

  std::uint64_t confirmed_size() const { return confirmed_size_; }
  bool is_syncing() const { return syncing_; }

  // Call this before metadata is overwritten. `last` says that the file is valid after these overwrites.
  void record(const Descriptor& file, std::span<const Overwrite> overwrites, bool last);

  // Saves the confirmed bytes of the ranges. Call this before they are overwritten with bytes not yet known.
  void preserve(const Descriptor& file, std::span<const proto::Range> ranges);

  // Runs `change`, in which a library overwrites metadata within `range`, and records the old and new bytes.
  void around(const Descriptor& file, proto::Range range, const std::function<void()>& change);

  // The first notes metadata that was written where nothing confirmed lies. The second notes a flush of the
  // file.
  void note_new_metadata(proto::Range range);
  void note_flushed() { new_metadata_ = {}; }

 private:
  Journal(std::string name, proto::Range header, std::uint64_t size)
      : name_(std::move(name)), header_(header), least_size_(size) {}

  proto::Range confirmed_part(proto::Range range) const;
  Checkpoint checkpoint(const Descriptor& file, std::span<const Overwrite> overwrites) const;
  void follow_renamed_directory(const Descriptor& file);
  Descriptor open(const Descriptor& file);
  void restart(const Descriptor& journal, std::optional<Checkpoint> confirmed);
  void append(const Descriptor& file, const JournalEntry& entry, bool flushing);

  std::string name_;
  proto::Range header_;
  std::uint64_t least_size_ = 0;
  std::filesystem::path path_;  // empty while it is idle
  JournalEntry first_;
  JournalEnd end_;
  proto::Range former_entries_;  // they stay valid until the new first entry reaches storage
  std::uint64_t confirmed_size_ = 0;
  RangeSet preserved_;
  RangeSet new_metadata_;  // since the file was flushed
  bool syncing_ = false;
  std::optional<Checkpoint> announced_;  // the checkpoint in the last entry, which is flushed
};

}  // namespace millrace::server
