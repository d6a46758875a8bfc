// Child processes, their directories and what they consume.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace millrace::test {

using Path = std::filesystem::path;
using Command = std::vector<std::string>;

constexpr std::uint64_t mebibyte = 1U << 20;

// No wait of a test lasts longer. Reaching it means a hang.
constexpr std::chrono::seconds patience{60};

// Throws, naming `what`, when patience runs out.
void wait_until(const std::string& what, const std::function<bool()>& happened);

// The value of a MILLRACE_TEST_* variable.
int setting(const char* name, int otherwise);

std::string contents(const Path& path);
void write_file(const Path& path, const std::string& bytes);

// On a distributed file system, tests/clusters/on_file_system.py says where files go and what starts an
// aggregator. Otherwise these are $TMPDIR, and nothing.
Path output_directory();
Command node_wrapper();

// A new directory, removed with what it holds.
class Scratch {
 public:
  explicit Scratch(const Path& parent = std::filesystem::temp_directory_path());
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const Path& path() const { return path_; }
  Path operator/(const Path& name) const { return path_ / name; }
  std::vector<std::string> names() const;  // sorted

 private:
  Path path_;
};

// Ends with this object, or with the thread that made it. It runs in a directory of its own unless given one.
class Process {
 public:
  explicit Process(const Command& command, const Path& directory = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  void signal(int number);
  bool running();
  int wait();                  // the exit status, or 128 + the signal
  std::string output() const;  // stdout and stderr so far
  void wait_for_output(const std::string& text);

 private:
  Scratch scratch_;
  pid_t pid_;
  std::optional<int> status_;
};

struct Outcome {
  int status;
  std::string output;
};

Outcome run(const Command& command, const Path& directory = {});

Command operator+(Command first, const Command& second);

// The start of a command that runs `processes` ranks on this machine, however few its cores.
Command mpirun(int processes);

struct Usage {
  std::uint64_t rss;       // bytes
  std::uint64_t peak_rss;  // bytes
  std::uint64_t data;      // VmData, in bytes
  std::uint64_t descriptors;
  double cpu_seconds;
};

Usage usage_of(pid_t pid);

// Sanitizers hold freed memory back and add their own, so a bound on RSS says nothing under them.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool rss_is_meaningful = false;
#else
constexpr bool rss_is_meaningful = true;
#endif

}  // namespace millrace::test
