// A file's place in the directory tree: its name, its draft, and its one writer.
#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "server/storage/file_systems/file_systems.hpp"
#include "server/storage/file_systems/stripes.hpp"
#include "server/storage/files/writer_lock.hpp"
#include "server/system/aggregator_group.hpp"
#include "server/system/descriptor.hpp"

namespace millrace::server {

// The resolved paths that this server's files are writing.
using WrittenPaths = std::set<std::filesystem::path>;

// Aggregator 0 does the work. Every call but the accessors is collective, and throws the same Error
// everywhere. The draft is NAME.partial.
class OutputPath {
 public:
  OutputPath(const AggregatorGroup& group, WrittenPaths& written, FileSystems& file_systems,
             const std::filesystem::path& path);
  OutputPath(const OutputPath&) = delete;
  OutputPath& operator=(const OutputPath&) = delete;
  ~OutputPath() { release(); }

  const std::string& name() const { return name_; }  // as the user gave it
  const std::filesystem::path& path() const { return published_ ? target_ : moving_ ? moving_copy_ : draft_; }
  bool published() const { return published_; }
  bool is_moving() const { return moving_; }    // the file is a copy of the draft
  Caching caching() const { return caching_; }  // final once the file has been opened

  // Once both have been opened.
  bool is_same_file(const OutputPath& other) const {
    return inode_ == other.inode_ && target_ == other.target_;
  }

  // One of these two comes first.
  void create_partial(bool clobber, const Striping& striping);
  void take_existing(Mode mode);

  // Goes on in a copy: the draft, or for a draft NAME.partial.moving. The original stays until the next
  // publish() or replace_partial(). Aggregator 0 calls `created` with the empty copy.
  void continue_in_copy(const Striping& striping,
                        const std::function<void(const std::filesystem::path&, const Descriptor&)>& created);

  void roll_back_original();  // to what was confirmed

  // Gives every aggregator the same file, or only aggregator 0 if caching() is unsafe. Throws if the file was
  // removed or replaced since it was created or taken.
  Descriptor open(Mode mode);

  // Looks the file up again if aggregator 0's node may have kept an old size of it, and says whether it may.
  bool renew() const;

  // Throws if the file was removed, or another has its name. `file` is empty while the pool has closed it.
  void check_in_place(const Descriptor& file, bool closing) const;

  // Undoes what was not confirmed, as far as the journal goes. A moving copy is removed instead.
  void roll_back();

  void publish();
  void replace_partial();
  void note_directory_changed() { directory_changed_ = true; }
  void sync_directory();

  // Not collective.
  void discard_partial() const;
  void release();

 private:
  void claim();
  void check_replaceable() const;
  void recover_replaced() const;
  void remove_stale(const std::filesystem::path& path) const;
  Descriptor make_file(const std::filesystem::path& path, const Striping& striping) const;
  void open_on_others(Descriptor& file, int flags);
  void check_unchanged(const Descriptor& file) const;

  const AggregatorGroup& group_;
  WrittenPaths& written_;
  FileSystems& file_systems_;
  std::string name_;
  std::filesystem::path target_;
  std::filesystem::path draft_;
  std::filesystem::path moving_copy_;
  WriterLock lock_;
  WriterLock original_hold_;  // while the work goes on in a copy
  Caching caching_ = Caching::shared;
  std::uint64_t inode_ = 0;  // the same on every aggregator
  bool opened_ = false;
  bool claimed_ = false;
  bool clobber_ = true;
  bool published_ = true;
  bool moving_ = false;
  bool directory_changed_ = false;
};

}  // namespace millrace::server
