// A command that supervises processes takes its signals in turn, not in handlers.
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

// From here on, SIGINT, SIGTERM and their kind wait for next_signal(). Call it before starting any thread.
void hold_signals();

// Undoes hold_signals() in a child. Safe between fork and exec.
void release_signals();

// Returns nothing after `patience`, or as soon as a child ends.
std::optional<Signal> next_signal(std::chrono::milliseconds patience);

// Waits as next_signal() does, and throws Interrupted if there is one.
void pause_unless_interrupted(std::chrono::milliseconds patience);

}  // namespace millrace::launch
