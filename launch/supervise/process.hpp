// Child processes that never outlive their owner.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace millrace::launch {

using Environment = std::map<std::string, std::string>;

Environment current_environment();

struct Program {
  std::vector<std::string> arguments;  // the first is looked up in PATH
  Environment environment;
  bool background = false;  // beyond the reach of Ctrl-C, with no input, and its output on standard error
};

class Process {
 public:
  // Throws an Error, `not_found` or `denied`, if the program cannot be started.
  explicit Process(const Program& program);

  // Calls `work` in a copy of this process, which must have no other threads. The result is the exit status.
  explicit Process(const std::function<int()>& work);

  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() { end(); }

  // The exit status as a shell gives it, once the process has ended. Does not wait.
  std::optional<int> status();

  // Once status() has a value: "ended with status 3" or "was killed (Segmentation fault)".
  std::string describe_exit() const;

  void send(int signal);

  // Sends SIGTERM and, if that has not ended it within a few seconds, SIGKILL.
  void end();

 private:
  pid_t id_;
  std::optional<int> wait_status_;
};

}  // namespace millrace::launch
