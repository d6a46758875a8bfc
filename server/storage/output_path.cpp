#include "server/storage/output_path.hpp"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <tuple>
#include <utility>

#include "proto/base/errors.hpp"
#include "server/storage/files/name_cache.hpp"
#include "server/storage/files/same_file.hpp"
#include "server/storage/files/side_files.hpp"
#include "server/storage/journal/journal_file.hpp"
#include "server/storage/journal/recovery.hpp"
#include "server/system/log.hpp"

namespace millrace::server {
namespace {

namespace fs = std::filesystem;

// Follows every symbolic link, even a last one whose target does not exist yet. A path that cannot be
// resolved is returned as it is, so that the system call that uses it reports the reason.
fs::path resolve(fs::path path) {
  constexpr int most_links = 40;
  std::error_code error;
  for (int links = 0; links < most_links && fs::is_symlink(path, error); ++links) {
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  const fs::path directory = fs::canonical(path.parent_path(), error);
  return error ? path : directory / path.filename();
}

void check_regular(const struct stat& status, std::string_view action, std::string_view name) {
  if (S_ISDIR(status.st_mode)) {
    fail_system(EISDIR, action, name);
  }
  if (!S_ISREG(status.st_mode)) {
    proto::fail(ErrorCode::invalid, "cannot ", action, " '", name, "': it is not a regular file");
  }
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

void recover_for_appending(const Descriptor& file, const fs::path& path, const std::string& name) {
  const Recovery outcome = recover(file, path, name);
  if (outcome == Recovery::no_journal) {
    return;
  }
  log_warning(proto::concat(
      "'", name, "' was not closed by its last writer, and ",
      outcome == Recovery::other_content       ? "has changed since, so its journal is ignored"
      : outcome == Recovery::nothing_confirmed ? "was never synced, so any of its values may be missing"
                                               : "is now as the last sync left it"));
  if (const auto left = find_journal(file, path)) {
    remove_journal(*left);
  }
}

void warn_if_unrecovered(const Descriptor& file, const fs::path& path, const std::string& name) try {
  if (find_journal(file, path) && !is_locked(file)) {
    log_warning(
        proto::concat("'", name,
                      "' was not closed by its last writer, and may hold values that were never stored; run "
                      "'millrace recover' on it"));
  }
} catch (const Error& error) {
  log_warning(error.what());  // reading needs no journal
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

void OutputPath::check_replaceable() const {
  struct stat status {};
  if (::stat(target_.c_str(), &status) != 0) {
    check_system(errno == ENOENT ? 0 : -1, "create", name_);
    return;
  }
  check_regular(status, "create", name_);
  if (!clobber_) {
    fail_system(EEXIST, "create", name_);
  }
  check_system(::access(target_.c_str(), W_OK), "replace", name_);  // rename() does not check this
  check_unlocked(target_, name_);
}

// Restores the file that will be replaced to its confirmed state, and removes its journal, which must not
// outlast it.
void OutputPath::recover_replaced() const {
  try {
    const Descriptor file(::open(target_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    if (file && find_journal(file, target_)) {
      const Descriptor writable(target_, O_RDWR, "recover", name_);
      lock_for_writing(writable, name_);
      recover(writable, target_, name_);
    }
    remove_journal(journal_path(target_));
  } catch (const Error& error) {
    log_warning(error.what());
  }
}

// Removes a file that a dead server left. A live server still holds the lock on its file, and then this
// throws.
void OutputPath::remove_stale(const fs::path& path) const {
  const Descriptor stale(::open(path.c_str(), O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!stale && errno == ENOENT) {
    return;
  }
  if (stale) {
    lock_for_writing(stale, name_);
  } else {
    check_unlocked(path, name_);
  }
  if (!stale || stale.is_at(path)) {
    const int result = ::unlink(path.c_str());
    if (result != 0 && errno != ENOENT) {
      fail_system(errno, "replace", path.string());
    }
  }
  ::unlink(moving_copy_.c_str());
}

Descriptor OutputPath::make_file(const fs::path& path, const Striping& striping) const {
  remove_stale(path);
  Descriptor created = create_striped(path, striping, name_);
  lock_for_writing(created, name_);
  struct stat former {};
  if (::stat(target_.c_str(), &former) == 0) {
    // The new file takes the group and the permissions of the one that it replaces, where that is allowed.
    std::ignore = ::fchown(created.number(), static_cast<uid_t>(-1), former.st_gid);
    ::fchmod(created.number(), (former.st_mode & 0777) | S_IRUSR | S_IWUSR);
  }
  return created;
}

void OutputPath::create_partial(bool clobber, const Striping& striping) {
  claim();
  clobber_ = clobber;
  group_.on_first([&] {
    check_replaceable();
    recover_replaced();
    lock_ = WriterLock(make_file(partial_, striping), name_);
  });
  published_ = false;
  directory_changed_ = true;
}

void OutputPath::take_existing(Mode mode) {
  if (mode == Mode::append) {
    claim();
  }
  group_.on_first([&] {
    struct stat status {};
    if (::stat(target_.c_str(), &status) != 0) {
      const int reason = errno;
      if (reason == ENOENT && ::access(partial_.c_str(), F_OK) == 0) {
        proto::fail(ErrorCode::not_found, "cannot open '", name_, "': ", proto::system_reason(reason),
                    "; there is only an unfinished '", partial_.filename().string(), "'");
      }
      fail_system(reason, "open", name_);
    }
    check_regular(status, "open", name_);
    Descriptor file(target_, mode == Mode::append ? O_RDWR : O_RDONLY, "open", name_);
    if (mode == Mode::append) {
      lock_for_writing(file, name_);
      check_unlocked(partial_, name_);
      recover_for_appending(file, target_, name_);
    } else {
      warn_if_unrecovered(file, target_, name_);
    }
    lock_ = WriterLock(std::move(file), name_);
  });
}

void OutputPath::continue_in_copy(const Striping& striping,
                                  const std::function<void(const fs::path&, const Descriptor&)>& created) {
  const fs::path& from = path();
  const fs::path& to = published_ ? partial_ : moving_copy_;
  group_.on_first([&] {
    const Descriptor original(from, O_RDONLY, "open", name_);
    check_unchanged(original);
    Descriptor copy = make_file(to, striping);
    try {
      created(to, copy);
      copy_bytes(original, copy, name_);
      copy.sync(name_);  // other nodes are about to read it
    } catch (const Error&) {
      ::unlink(to.c_str());
      ::unlink(journal_path(to).c_str());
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
    if (caching_ == Caching::separate) {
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
    inode_ = lock_.inode();
    group_.maximum({&inode_, 1});
  }
  return file;
}

bool OutputPath::renew() const {
  std::uint64_t renewed = 0;
  if (group_.rank() == 0) {
    renewed = static_cast<std::uint64_t>(renew_names(target_));
  }
  group_.maximum({&renewed, 1});
  return renewed != 0;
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
  });
}

void OutputPath::discard_partial() const {
  if (group_.rank() == 0 && !published_) {
    ::unlink(partial_.c_str());
    ::unlink(journal_path(partial_).c_str());
  }
}

}  // namespace millrace::server
