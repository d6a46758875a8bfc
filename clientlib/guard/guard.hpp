// The guard holds back a model's own file operations, so that the model cannot tell that its closes and syncs
// finish in the background. c_library.cpp brings it those operations. This header is not installed.
#pragma once

#include <atomic>
#include <filesystem>

#include "millrace/types.hpp"

namespace millrace::detail {

// A path as the C library takes it: a relative one starts at the descriptor `directory`, or at AT_FDCWD.
struct GuardedPath {
  int directory;
  const char* path;  // may be null
};

// Every function is thread-safe. `operation` names the call in the summary and in messages.
struct MILLRACE_API Guard {
  // The guard asks no server before start() and after stop(). It begins with the one of MILLRACE_CONTACT.
  static void start() noexcept;
  static void stop() noexcept;
  static void use_server(const std::filesystem::path& contact);

  // Whether before_look() has nothing to do, and the same for before_change(). These are
  // inline, because a call into another library would cost more than they do.
  static bool is_idle() { return *pending_anywhere.load() == 0 && marked_names == 0; }
  static bool ignores_changes() { return is_idle() && own_failure == nullptr && has_uncounted_change; }

  // Waits for the closes of that file, or of any file if it is a directory that is to be listed. That
  // has no path if it is the descriptor itself.
  static void before_look(const char* operation, GuardedPath file) noexcept;
  static void before_listing(const char* operation, GuardedPath directory) noexcept;

  // These wait for all closes of the model. If one has failed, they set errno and return false, and the
  // operation must not be carried out.
  static bool before_change(const char* operation, GuardedPath file, GuardedPath other = {}) noexcept;
  static bool before_start(const char* operation) noexcept;

  // The same for the closes of this process alone. It is safe in a child of vfork.
  static bool before_exec() noexcept;

  // Whether that job has a close of the file pending, and no other job has. If not, it waits for them.
  static bool is_closed_only_by(const std::string& job, const char* path);

  // For a file on NFS or FUSE that this process has closed or synced. This node may still know it as it was
  // before.
  static void renew_at_next_look(const std::filesystem::path& path);

  // While a process writes files whose names it would expect to exist, `watcher` hears first of its looks and
  // changes, and may refuse a change. Null ends that.
  using Watcher = bool (*)(const char* operation, GuardedPath file, bool is_change);
  static void watch(Watcher watcher);

  // A count that is 0 only if no process has a close pending. It is an aggregator's, once one has been found.
  static std::atomic<const std::atomic<std::uint32_t>*> pending_anywhere;
  static std::atomic<std::uint32_t> marked_names;  // by renew_at_next_look(), and one for a watcher
  static const std::atomic<const Error*>& own_failure;
  static const std::atomic<bool>& has_uncounted_change;
};

}  // namespace millrace::detail
