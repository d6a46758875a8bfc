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
  std::map<Courier*, Entry> entries;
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
  for (const auto& [courier, entry] : roster().entries) {
    if (entry.process == getpid() && !courier->is_interrupted()) {
      courier->leave(false, entry.patience);
    }
  }
}

}  // namespace

void drain_at_exit(Courier& courier, std::chrono::milliseconds patience) {
  const std::lock_guard lock(roster().mutex);
  roster().entries[&courier] = {getpid(), patience};
}

void forget_at_exit(Courier& courier) {
  const std::lock_guard lock(roster().mutex);
  roster().entries.erase(&courier);
}

}  // namespace millrace::client
