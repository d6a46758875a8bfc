// Signals for commands that supervise processes: blocked, and polled for instead of caught in handlers.
#pragma once

#include <chrono>
#include <optional>
#include <stdexcept>

namespace millrace::launch {

// Unwinds a command that was told to end.
class Interrupted : public std::runtime_error {
 public:
  explicit Interrupted(int signal);
  int signal() const { return signal_; }

 private:
  int signal_;
};

constexpr int status_after_signal(int signal) {
  return 128 + signal;
}

struct Signal {
  int number;
  bool from_terminal;  // and so delivered to every process in the foreground
};

// Blocks SIGINT, SIGTERM and the like until next_signal() takes them. Call it before starting any thread.
void hold_signals();

// Undoes hold_signals() in a child. Safe between fork and exec.
void release_signals();

// Returns nothing after `timeout`, or as soon as a child ends.
std::optional<Signal> next_signal(std::chrono::milliseconds timeout);

// Waits as next_signal() does, and throws Interrupted if a signal arrives.
void pause_unless_interrupted(std::chrono::milliseconds timeout);

}  // namespace millrace::launch
