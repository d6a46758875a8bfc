// Runs work that may crash or never end in a process of its own.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <string>

namespace millrace::server {

// A process that has MPI or threads cannot fork safely. So the constructor forks a helper, which then forks
// for each request. Construct the ForkServer before MPI or any thread is started.
class ForkServer {
 public:
  using Work = std::function<std::string(int file)>;

  // The helper calls `prepare` before its first request.
  ForkServer(const std::function<void()>& prepare, const Work& work);
  ForkServer(const ForkServer&) = delete;
  ForkServer& operator=(const ForkServer&) = delete;
  ~ForkServer();

  // Returns what the work returns for the open file, or throws its Error. Throws `bad_file` if the work
  // crashes, or uses a second of processor time without a call of note_progress().
  std::string run(int file) const;

  bool is_alive() const;  // the helper has not been killed

  static void note_progress() { progressed.store(true, std::memory_order_relaxed); }

 private:
  static void check_progress(int signal);
  [[noreturn]] static void work_and_exit(const Work& work, int file, int answer);
  [[noreturn]] static void serve(int socket, const std::function<void()>& prepare, const Work& work);

  static inline std::atomic<bool> progressed;

  int socket_ = -1;
  pid_t helper_ = -1;
};

}  // namespace millrace::server
