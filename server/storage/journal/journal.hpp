// The undo journal of a file that is being written, from which recover() restores what the last sync
// confirmed. It records only overwritten bytes, because everything that was added lies past the confirmed
// size.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "proto/base/first_failure.hpp"
#include "server/storage/files/writer_lock.hpp"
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

  // Makes the journal of the file at `path`, which must have none. `confirmed` says whether all of the file
  // is confirmed, or none of it.
  void start(const std::filesystem::path& path, const Descriptor& file, bool confirmed);
  void stop() { *this = Journal(name_, header_, least_size_); }  // keeps the journal's file

  // In these, `file` is empty while the pool has closed it. The second stops, and leaves the journal to be
  // recovered.
  void remove(const Descriptor& file);
  void leave(const Descriptor& file);

  // Throws if another program has recovered or cut the file, or has overwritten its header.
  void check_undisturbed(const Descriptor& file);

  // Whether check_undisturbed() has failed. The file may then have another writer, and must be left alone.
  bool is_disturbed() const { return disturbance_.happened(); }

  // Call the first before each change to the file, since a write could hide that it was cut, and the second
  // after it.
  void note_size(const Descriptor& file) noexcept;
  void stamp() const noexcept;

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

  // The same for bytes that lie beyond the confirmed records. They are restored only while the metadata in
  // `counts`, which counts those records, has not been changed by another program.
  void preserve_unseen(const Descriptor& file, std::span<const proto::Range> ranges,
                       std::span<const proto::Range> counts);

  // Runs `change`, in which a library overwrites metadata within `range`, and records the old and new bytes.
  void around(const Descriptor& file, proto::Range range, bool adds_variables,
              const std::function<void()>& change);

 private:
  Journal(std::string name, proto::Range header, std::uint64_t size)
      : name_(std::move(name)), header_(header), least_size_(size) {}

  proto::Range confirmed_part(proto::Range range) const;
  Checkpoint checkpoint(const Descriptor& file, std::span<const Overwrite> overwrites) const;
  void save_images(const Descriptor& file, std::span<const proto::Range> ranges, JournalEntry entry);
  void follow_renamed_directory(const Descriptor& file);
  Descriptor open(const Descriptor& file);
  void check_header(const Descriptor& file);
  void restart(const Descriptor& journal, std::optional<Checkpoint> confirmed);
  void append(const Descriptor& file, const JournalEntry& entry, bool flushing);

  std::string name_;
  proto::Range header_;
  std::uint64_t least_size_ = 0;
  std::filesystem::path path_;        // empty while it is idle
  std::shared_ptr<WriterLock> lock_;  // on the journal, which unlike the file no reader locks
  JournalEntry first_;
  JournalEnd end_;
  proto::Range former_entries_;  // they stay valid until the new first entry reaches storage
  std::uint64_t confirmed_size_ = 0;
  RangeSet preserved_;
  bool syncing_ = false;
  bool shows_unconfirmed_values_ = false;
  proto::FirstFailure disturbance_;
  std::optional<Checkpoint> announced_;  // the checkpoint in the last entry, which is flushed
};

}  // namespace millrace::server
