#include "launch/supervise/process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <thread>

#include "launch/supervise/signals.hpp"
#include "proto/base/errors.hpp"

namespace millrace::launch {
namespace {

using namespace std::chrono_literals;

[[noreturn]] void fail_to_fork() {
  proto::fail(ErrorCode::denied, "cannot start a process: ", proto::system_reason(errno));
}

// The child gets SIGTERM when this process dies, even by SIGKILL.
pid_t fork_bound_child() {
  std::fflush(nullptr);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) {
    fail_to_fork();
  }
  if (child == 0) {
    release_signals();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != parent) {
      _exit(1);
    }
  }
  return child;
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& string : strings) {
    pointers.push_back(string.data());
  }
  pointers.push_back(nullptr);
  return pointers;
}

void move_to_background() {
  setsid();
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
}

pid_t start(const Program& program) {
  std::vector<std::string> arguments = program.arguments;
  std::vector<std::string> variables;
  for (const auto& [name, value] : program.environment) {
    variables.push_back(proto::concat(name, "=", value));
  }
  const std::vector<char*> argv = pointers_to(arguments);
  const std::vector<char*> envp = pointers_to(variables);

  // A successful exec closes this pipe; a failed one sends its errno through it.
  std::array<int, 2> pipe{};
  const int pipe_status = pipe2(pipe.data(), O_CLOEXEC);
  if (pipe_status != 0) {
    fail_to_fork();
  }
  const pid_t child = fork_bound_child();
  int reason = 0;
  if (child == 0) {
    if (program.background) {
      move_to_background();
    }
    execvpe(argv.front(), argv.data(), envp.data());
    reason = errno;
    const ssize_t written = write(pipe[1], &reason, sizeof reason);
    _exit(written < 0 ? 126 : 127);
  }
  close(pipe[1]);
  const bool failed = read(pipe[0], &reason, sizeof reason) > 0;
  close(pipe[0]);
  if (failed) {
    waitpid(child, nullptr, 0);
    proto::fail(reason == ENOENT ? ErrorCode::not_found : ErrorCode::denied, "cannot run '",
                arguments.front(), "': ", proto::system_reason(reason));
  }
  return child;
}

// An exception must not unwind the child through its copy of the parent's stack.
[[noreturn]] void work_and_exit(const std::function<int()>& work) noexcept {
  _exit(work());
}

}  // namespace

Environment current_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (const char* equals = std::strchr(*entry, '=')) {
      environment.emplace(std::string(*entry, static_cast<std::size_t>(equals - *entry)), equals + 1);
    }
  }
  return environment;
}

Process::Process(const Program& program) : id_(start(program)) {}

Process::Process(const std::function<int()>& work) : id_(fork_bound_child()) {
  if (id_ == 0) {
    work_and_exit(work);
  }
}

std::optional<int> Process::status() {
  if (!wait_status_) {
    int reported = 0;
    const pid_t ended = waitpid(id_, &reported, WNOHANG);
    if (ended != id_) {
      return std::nullopt;
    }
    wait_status_ = reported;
  }
  const int raw = *wait_status_;
  return WIFSIGNALED(raw) ? status_after_signal(WTERMSIG(raw)) : WEXITSTATUS(raw);
}

std::string Process::describe_exit() const {
  const int raw = wait_status_.value();
  return WIFSIGNALED(raw) ? proto::concat("was killed (", strsignal(WTERMSIG(raw)), ")")
                          : proto::concat("ended with status ", WEXITSTATUS(raw));
}

void Process::send(int signal) {
  if (!status()) {
    kill(id_, signal);
  }
}

void Process::end() {
  send(SIGTERM);
  const auto deadline = std::chrono::steady_clock::now() + 5s;
  while (!status()) {
    if (std::chrono::steady_clock::now() > deadline) {
      send(SIGKILL);
    }
    std::this_thread::sleep_for(5ms);
  }
}

}  // namespace millrace::launch
