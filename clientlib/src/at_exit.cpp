#include "clientlib/src/at_exit.hpp"

#include <unistd.h>

#include <map>
#include <mutex>

namespace millrace::client {
namespace {

struct Roster {
  struct Entry {
    pid_t process;
    std::chrono::milliseconds patience;
  };

  std::mutex mutex;
  std::map<IoThread*, Entry> entries;
};

// Never destroyed: a static Connection may outlive anything else.
Roster& roster() {
  static Roster& only = *new Roster;
  return only;
}

// Runs after the model's exit handlers and static destructors, which may still want to close its files.
[[gnu::destructor]] void drain() {
  // In a forked child the mutex may be held by a thread that is not there.
  const std::unique_lock lock(roster().mutex, std::try_to_lock);
  if (!lock) {
    return;
  }
  for (const auto& [io_thread, entry] : roster().entries) {
    if (entry.process == getpid() && !io_thread->is_interrupted()) {
      io_thread->leave(false, entry.patience);
    }
  }
}

}  // namespace

void drain_at_exit(IoThread& io_thread, std::chrono::milliseconds patience) {
  const std::lock_guard lock(roster().mutex);
  roster().entries[&io_thread] = {getpid(), patience};
}

void forget_at_exit(IoThread& io_thread) {
  const std::lock_guard lock(roster().mutex);
  roster().entries.erase(&io_thread);
}

}  // namespace millrace::client
