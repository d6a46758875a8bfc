#include "clientlib/core/connection/at_exit.hpp"

#include <unistd.h>

#include <map>
#include <mutex>

namespace millrace::client {
namespace {

struct LiveMessagingThreads {
  struct Entry {
    pid_t process;
    std::chrono::milliseconds timeout;
  };

  std::mutex mutex;
  std::map<MessagingThread*, Entry> entries;
};

// Never destroyed: a static Connection may outlive anything else.
LiveMessagingThreads& live_messaging_threads() {
  static LiveMessagingThreads& only = *new LiveMessagingThreads;
  return only;
}

// Runs after the model's exit handlers and static destructors, which may still want to close its files.
[[gnu::destructor]] void drain() {
  // In a forked child the mutex may be locked for ever, by a thread that exists only in the parent.
  const std::unique_lock lock(live_messaging_threads().mutex, std::try_to_lock);
  if (!lock) {
    return;
  }
  for (const auto& [messaging_thread, entry] : live_messaging_threads().entries) {
    if (entry.process == getpid() && !messaging_thread->is_interrupted()) {
      messaging_thread->leave(false, entry.timeout);
    }
  }
}

}  // namespace

void drain_at_exit(MessagingThread& messaging_thread, std::chrono::milliseconds timeout) {
  const std::lock_guard lock(live_messaging_threads().mutex);
  live_messaging_threads().entries[&messaging_thread] = {.process = getpid(), .timeout = timeout};
}

void forget_at_exit(MessagingThread& messaging_thread) {
  const std::lock_guard lock(live_messaging_threads().mutex);
  live_messaging_threads().entries.erase(&messaging_thread);
}

}  // namespace millrace::client
