// The background closes and syncs that this process has made, in all its jobs. The messaging threads keep the
// account, and the guard waits on it. It takes no lock, so a signal handler or a child of vfork may wait too.
#pragma once

#include <atomic>
#include <cstdint>

#include "millrace/types.hpp"

namespace millrace::client {

class OwnCloses {
 public:
  void note_accepted(std::uint32_t closes) { accepted_ += closes; }
  void note_ended(std::uint32_t closes);
  void note_failure(const Error& error);  // the first is kept for the rest of the process's life

  // For a forked child, which has no messaging thread.
  void forget_pending() { ended_ = accepted_.load(); }

  bool is_pending() const { return ended_ != accepted_; }
  constexpr const std::atomic<const Error*>& failure() const { return failure_; }

  // Until those that were accepted before this call have ended.
  void wait() const;

 private:
  std::atomic<std::uint32_t> accepted_ = 0;
  std::atomic<std::uint32_t> ended_ = 0;
  std::atomic<const Error*> failure_ = nullptr;
};

// A file operation of the model has no argument that could lead to it, so there is one for the process.
inline constinit OwnCloses own_closes;

// While one lives, the guard takes the calling thread's file operations for Millrace's own, and lets them
// pass.
class Unguarded {
 public:
  Unguarded() { ++depth_; }
  Unguarded(const Unguarded&) = delete;
  Unguarded& operator=(const Unguarded&) = delete;
  ~Unguarded() { --depth_; }

  static bool is_this_thread() { return depth_ > 0; }

 private:
  static inline thread_local int depth_ = 0;
};

}  // namespace millrace::client
