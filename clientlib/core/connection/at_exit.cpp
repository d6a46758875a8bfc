#include "clientlib/core/connection/at_exit.hpp"

#include <unistd.h>

#include <map>
#include <mutex>

namespace millrace::client {
namespace {

struct LiveIoThreads {
  struct Entry {
    pid_t process;
    std::chrono::milliseconds timeout;
  };

  std::mutex mutex;
  std::map<IoThread*, Entry> entries;
};

// Never destroyed: a static Connection may outlive anything else.
LiveIoThreads& live_io_threads() {
  static LiveIoThreads& only = *new LiveIoThreads;
  return only;
}

// Runs after the model's exit handlers and static destructors, which may still want to close its files.
[[gnu::destructor]] void drain() {
  // In a forked child the mutex may be locked for ever, by a thread that exists only in the parent.
  const std::unique_lock lock(live_io_threads().mutex, std::try_to_lock);
  if (!lock) {
    return;
  }
  for (const auto& [io_thread, entry] : live_io_threads().entries) {
    if (entry.process == getpid() && !io_thread->is_interrupted()) {
      io_thread->leave(false, entry.timeout);
    }
  }
}

}  // namespace

void drain_at_exit(IoThread& io_thread, std::chrono::milliseconds timeout) {
  const std::lock_guard lock(live_io_threads().mutex);
  live_io_threads().entries[&io_thread] = {.process = getpid(), .timeout = timeout};
}

void forget_at_exit(IoThread& io_thread) {
  const std::lock_guard lock(live_io_threads().mutex);
  live_io_threads().entries.erase(&io_thread);
}

}  // namespace millrace::client
