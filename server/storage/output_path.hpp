// Where a file lies: its final name, its partial file, and the lock that gives it one writer.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "server/storage/file_systems/file_systems.hpp"
#include "server/storage/file_systems/stripes.hpp"
#include "server/storage/files/permissions.hpp"
#include "server/storage/files/writer_lock.hpp"
#include "server/system/aggregator_group.hpp"
#include "server/system/descriptor.hpp"

namespace millrace::server {

// The resolved paths that this server's files are writing.
using WrittenPaths = std::set<std::filesystem::path>;

// Aggregator 0 does the work. Every call but the accessors is collective, and throws the same Error
// everywhere. A new file is written as the partial file, NAME.partial, and publishing renames it to NAME.
class OutputPath {
 public:
  OutputPath(const AggregatorGroup& group, WrittenPaths& written, FileSystems& file_systems,
             const std::filesystem::path& path);
  OutputPath(const OutputPath&) = delete;
  OutputPath& operator=(const OutputPath&) = delete;
  ~OutputPath() { release(); }

  const std::string& name() const { return name_; }  // as the user gave it
  const std::filesystem::path& path() const {
    return published_ ? target_ : moving_ ? moving_copy_ : partial_;
  }
  bool published() const { return published_; }
  bool is_moving() const { return moving_; }    // path() is NAME.partial.moving
  Caching caching() const { return caching_; }  // final once the file has been opened

  // Aggregator 0's number for the file, once it has been opened.
  FileNumber number() const { return number_; }

  // One of these two must be called first.
  void create_partial(const proto::FileOptions& options, const Striping& striping);
  void take_existing(Mode mode);

  // For a reader. The first is prepare_for_reading(), and returns its result on aggregator 0.
  std::string header_for_reading(const Descriptor& file) const;
  bool has_lost_name(const Descriptor& file) const;  // it was removed, or replaced by another

  // Throws if a copy could not take the file's place under all its names.
  void check_movable(const Descriptor& file) const;

  // Copies the file, and makes path() the copy: NAME.partial for a published file, and NAME.partial.moving
  // for a partial file. The original stays until the next publish() or replace_partial(). Aggregator 0 calls
  // `created` while the copy is still empty.
  void continue_in_copy(const Striping& striping,
                        const std::function<void(const std::filesystem::path&, const Descriptor&)>& created);

  // Restores the file that was copied to its last confirmed state.
  void roll_back_original();

  // Gives every aggregator the same file, or only aggregator 0 if caching() is unsafe. Throws if the file was
  // removed or replaced since it was created or taken.
  Descriptor open(Mode mode);

  // Looks the file up again if aggregator 0's node may have cached an old size of it. Returns whether it did.
  bool renew() const;

  // Throws if the file was removed, or another has its name. `file` is empty while the pool has closed it.
  void check_in_place(const Descriptor& file, bool closing) const;

  // Undoes the unconfirmed changes that the journal records. NAME.partial.moving is removed instead.
  void roll_back();

  void publish();
  void replace_partial();  // renames NAME.partial.moving, if it is in use, to NAME.partial
  void note_directory_changed() { directory_changed_ = true; }
  void sync_directory();

  // Not collective.
  void discard_partial() const;
  void release();

 private:
  void claim();
  Descriptor make_file(const std::filesystem::path& path, const Striping& striping,
                       const Permissions& permissions) const;
  void open_on_others(Descriptor& file, int flags);
  void check_unchanged(const Descriptor& file) const;

  const AggregatorGroup& group_;
  WrittenPaths& written_;
  FileSystems& file_systems_;
  std::string name_;
  std::filesystem::path target_;
  std::filesystem::path partial_;
  std::filesystem::path moving_copy_;
  WriterLock lock_;
  WriterLock original_lock_;  // while the work goes on in a copy
  Caching caching_ = Caching::shared;
  FileNumber number_;
  std::vector<std::filesystem::path>
      superseded_;  // earlier partial files; they go once this one is published
  bool opened_ = false;
  bool claimed_ = false;
  bool clobber_ = true;
  bool published_ = true;
  bool moving_ = false;
  bool directory_changed_ = false;
};

}  // namespace millrace::server
