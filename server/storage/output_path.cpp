#include "server/storage/output_path.hpp"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <utility>

#include "proto/base/errors.hpp"
#include "server/storage/displacement.hpp"
#include "server/storage/files/name_cache.hpp"
#include "server/storage/files/same_file.hpp"
#include "server/storage/files/side_files.hpp"
#include "server/storage/journal/journal_file.hpp"
#include "server/storage/journal/recovery.hpp"
#include "server/storage/journal/unfinished.hpp"
#include "server/storage/replacement.hpp"

namespace millrace::server {
namespace {

namespace fs = std::filesystem;

// Follows every symbolic link, even a last one whose target does not exist yet. A path that cannot be
// resolved is returned as it is, so that the system call that uses it reports the reason.
fs::path resolve(const fs::path& given) {
  const fs::path path = linked_file(given);
  std::error_code error;
  const fs::path directory = fs::canonical(path.parent_path(), error);
  return error ? path : directory / path.filename();
}

int rename_unless_taken(const fs::path& from, const fs::path& to) {
  const int result = ::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE);
  if (result == 0 || (errno != EINVAL && errno != ENOSYS)) {
    return result;
  }
  // NFS and Lustre lack RENAME_NOREPLACE.
  const int linked = ::link(from.c_str(), to.c_str());
  if (linked != 0) {
    return -1;
  }
  return ::unlink(from.c_str());
}

void copy_bytes(const Descriptor& from, const Descriptor& to, std::string_view name) {
  constexpr std::size_t step = 64U << 20;  // the storage watchdog sees progress after each call
  for (ssize_t copied = 1; copied != 0;) {
    copied = ::sendfile(to.number(), from.number(), nullptr, step);
    if (copied < 0 && errno != EINTR) {
      fail_system(errno, "make a working copy of", name);
    }
  }
}

// When an open file is removed, NFS and FUSE keep it under a hidden name.
bool is_removed(const Descriptor& file) {
  struct stat status {};
  std::error_code ignored;
  const std::string name = fs::read_symlink(file.link(), ignored).filename();
  return ::fstat(file.number(), &status) != 0 || status.st_nlink == 0 || name.starts_with(".nfs") ||
         name.starts_with(".fuse_hidden");
}

}  // namespace

OutputPath::OutputPath(const AggregatorGroup& group, WrittenPaths& written, FileSystems& file_systems,
                       const fs::path& path)
    : group_(group), written_(written), file_systems_(file_systems), name_(path.string()) {
  if (!path.is_absolute() || name_.find('\0') != std::string::npos) {
    proto::fail(ErrorCode::invalid, "'", name_.c_str(), "' is not an absolute path without NUL characters");
  }
  std::string resolved;
  if (group.rank() == 0) {
    file_systems.renew_names(path);
    if (const fs::path linked = resolve(path); linked != path) {
      file_systems.renew_names(linked);
    }
    resolved = resolve(path);
  }
  group.broadcast(resolved);
  target_ = resolved;
  if (group.rank() == 0) {
    resolved = partial_path(target_);
  }
  group.broadcast(resolved);
  partial_ = resolved;
  moving_copy_ = moving_path(partial_);
}

void OutputPath::claim() {
  if (written_.contains(target_) || written_.contains(partial_)) {
    proto::fail(ErrorCode::denied, "cannot write '", name_, "': it is already open for writing");
  }
  written_.insert({target_, partial_});
  claimed_ = true;
}

void OutputPath::release() {
  if (claimed_) {
    claimed_ = false;
    written_.erase(target_);
    written_.erase(partial_);
  }
  lock_ = {};
  original_lock_ = {};
}

Descriptor OutputPath::make_file(const fs::path& path, const Striping& striping,
                                 const Permissions& permissions) const {
  Descriptor created = create_striped(path, striping, name_, permissions.initial_mode());
  lock_for_writing(created, name_);
  permissions.give_to(created);
  return created;
}

void OutputPath::create_partial(const proto::FileOptions& options, const Striping& striping) {
  claim();
  clobber_ = options.clobber;
  group_.on_first([&] {
    const bool replaces = check_replaceable(target_, options, name_);
    superseded_ = free_partial_name(target_, name_);
    const Permissions permissions =
        replaces ? Permissions::like(target_) : Permissions::for_new(target_.parent_path(), options.umask);
    lock_ = WriterLock(make_file(partial_, striping, permissions), name_);
  });
  published_ = false;
  directory_changed_ = true;
}

void OutputPath::take_existing(Mode mode) {
  if (mode == Mode::append) {
    claim();
  }
  group_.on_first([&] {
    if (!has_regular_file(target_, "open", name_) && ::access(partial_.c_str(), F_OK) == 0) {
      proto::fail(ErrorCode::not_found, "cannot open '", name_, "': ", proto::system_reason(ENOENT),
                  "; there is only an unfinished '", partial_.filename().string(), "'");
    }
    Descriptor file(target_, mode == Mode::append ? O_RDWR : O_RDONLY, "open", name_);
    if (mode == Mode::append) {
      lock_for_writing(file, name_);
      check_no_running_writer(partial_, name_);
      prepare_for_appending(file, target_, name_);
    }
    lock_ = WriterLock(std::move(file), name_);
  });
}

// The journal lies beside the name that the file has now, or had when it was opened.
std::string OutputPath::header_for_reading(const Descriptor& file) const {
  std::string header;
  group_.on_first([&] {
    std::error_code ignored;
    const fs::path now = fs::read_symlink(file.link(), ignored);
    header = prepare_for_reading(file, find_journal(file, now) ? now : target_, name_);
  });
  return header;
}

bool OutputPath::has_lost_name(const Descriptor& file) const {
  if (group_.rank() == 0) {
    file_systems_.renew_names(target_);
  }
  return group_.any(group_.rank() == 0 && !file.is_at(target_) && is_removed(file));
}

void OutputPath::check_movable(const Descriptor& file) const {
  group_.on_first([&] {
    if (file.links(name_) > 1) {
      proto::fail(ErrorCode::denied, "the new definitions move the data of '", name_,
                  "' into a new file, which its other hard links would not lead to. Append to a copy of it");
    }
  });
}

void OutputPath::continue_in_copy(const Striping& striping,
                                  const std::function<void(const fs::path&, const Descriptor&)>& created) {
  const fs::path& from = path();
  const fs::path& to = published_ ? partial_ : moving_copy_;
  group_.on_first([&] {
    const Descriptor original(from, O_RDONLY, "open", name_);
    check_unchanged(original);
    if (published_) {
      free_partial_name(target_, name_);
    } else {
      ::unlink(moving_copy_.c_str());
    }
    Descriptor copy = make_file(to, striping, Permissions::like(original.link()));
    try {
      created(to, copy);
      copy_user_attributes(original, copy);
      copy_bytes(original, copy, name_);
      copy.sync(name_);  // other nodes are about to read it
    } catch (const Error&) {
      remove_with_journal(to);
      throw;
    }
    original_lock_ = std::exchange(lock_, WriterLock(std::move(copy), name_));
  });
  clobber_ = clobber_ || published_;
  moving_ = !published_;
  published_ = false;
}

void OutputPath::roll_back_original() {
  const fs::path& original = moving_ ? partial_ : target_;
  group_.on_first(
      [&] { recover(Descriptor(original, O_RDWR, "restore", name_), original, name_, LastSync::failed); });
}

void OutputPath::roll_back() {
  group_.on_first([&] {
    const Descriptor file(path(), O_RDWR | O_NONBLOCK, "restore", name_);
    check_unchanged(file);
    if (moving_) {
      ::unlink(moving_copy_.c_str());
    } else {
      recover(file, path(), name_, LastSync::failed);
    }
  });
  moving_ = false;
}

// A file that was only renamed still gets all its values, unless the pool has closed it.
void OutputPath::check_in_place(const Descriptor& file, bool closing) const {
  group_.on_first([&] {
    if (closing) {
      file_systems_.renew_names(path());
    }
    const Descriptor named(::open(path().c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    if (named) {
      check_unchanged(named);
    } else if (!file || is_removed(file)) {
      proto::fail(ErrorCode::not_found, "'", name_, "' was removed", file ? "" : " or renamed",
                  " while it was open");
    }
  });
}

void OutputPath::check_unchanged(const Descriptor& file) const {
  if (!lock_.is_of(file)) {
    proto::fail(ErrorCode::storage, "'", name_, "' was replaced by another file while it was open");
  }
}

// If some aggregator cannot find the file when it is first opened, aggregator 0 alone uses it.
void OutputPath::open_on_others(Descriptor& file, int flags) {
  const std::optional<std::uint32_t> without_file = open_same_file(group_, file, path(), flags, name_);
  if (!without_file) {
    return;
  }
  group_.on_first([&] { check_unchanged(Descriptor(path(), O_RDONLY | O_NONBLOCK, "open", name_)); });
  const std::string fault = proto::concat("aggregator ", *without_file,
                                          " does not find the file that aggregator 0 has at '", name_, "'");
  if (opened_) {
    proto::fail(ErrorCode::storage, fault);
  }
  file_systems_.note_unsafe(target_.parent_path(), fault);
  caching_ = Caching::unsafe;
  if (group_.rank() != 0) {
    file = {};
  }
}

Descriptor OutputPath::open(Mode mode) {
  if (!opened_) {
    caching_ = file_systems_.caching_of(target_.parent_path(), mode);
  }
  const int flags = (mode == Mode::append ? O_RDWR : O_RDONLY) | O_NONBLOCK;
  Descriptor file;
  group_.on_first([&] {
    file = Descriptor(path(), flags, "open", name_);
    check_unchanged(file);
    if (caching_ != Caching::shared) {
      drop_cache(file);
    }
  });
  if (caching_ != Caching::unsafe) {
    open_on_others(file, flags);
  }
  if (caching_ == Caching::separate && group_.rank() != 0) {
    drop_cache(file);
  }
  const bool opened_before = std::exchange(opened_, true);
  if (!opened_before || mode == Mode::append) {
    std::array number{lock_.number().device, lock_.number().inode};
    group_.maximum(number);
    number_ = {.device = number[0], .inode = number[1]};
  }
  return file;
}

bool OutputPath::renew() const {
  const bool renewed = group_.rank() == 0 && renew_names(target_);
  return group_.any(renewed);
}

void OutputPath::replace_partial() {
  if (!moving_) {
    return;
  }
  group_.on_first([&] {
    check_unchanged(Descriptor(moving_copy_, O_RDONLY | O_NONBLOCK, "publish", name_));
    check_system(::rename(moving_copy_.c_str(), partial_.c_str()), "publish", name_);
    original_lock_ = {};
  });
  moving_ = false;
  directory_changed_ = true;
}

void OutputPath::publish() {
  replace_partial();
  group_.on_first([&] {
    original_lock_ = {};
    check_unchanged(Descriptor(partial_, O_RDONLY | O_NONBLOCK, "publish", name_));
    if (clobber_) {
      check_system(::rename(partial_.c_str(), target_.c_str()), "publish", name_);
    } else {
      check_system(rename_unless_taken(partial_, target_), "publish", name_);
    }
    remove_journal(journal_path(target_));  // that of the file which was replaced
  });
  published_ = true;
  directory_changed_ = true;
}

void OutputPath::sync_directory() {
  if (!directory_changed_) {
    return;
  }
  directory_changed_ = false;
  group_.on_first([&] {
    const Descriptor directory(::open(target_.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    bool failed = false;
    if (directory) {
      const int result = ::fsync(directory.number());
      failed = result != 0 && errno != EINVAL;  // some file systems cannot flush a directory
    } else {
      failed =
          errno != EACCES && errno != ENOENT;  // it may be writable but not readable, or have been renamed
    }
    if (failed) {
      fail_system(errno, "flush the directory of", name_);
    }
    for (; published_ && !superseded_.empty(); superseded_.pop_back()) {
      remove_with_journal(superseded_.back());
    }
  });
}

void OutputPath::discard_partial() const {
  if (group_.rank() == 0 && !published_) {
    remove_with_journal(partial_);
  }
}

}  // namespace millrace::server
