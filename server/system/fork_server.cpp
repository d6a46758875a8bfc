#include "server/system/fork_server.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <memory>
#include <vector>

#include "proto/base/errors.hpp"

namespace millrace::server {
namespace {

constexpr suseconds_t tick_us = 250'000;
constexpr int most_idle_ticks = 4;
constexpr int status_of_hang = 3;

using Passed = std::array<int, 2>;  // the file, and the pipe for the answer

struct AnswerHead {
  std::uint64_t bytes = 0;
  std::uint64_t error_code = 0;  // if it is not 0, the bytes are the Error's message
};

// One byte that carries two descriptors.
struct RequestMessage {
  RequestMessage() {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }

  char byte = 0;
  iovec part{.iov_base = &byte, .iov_len = 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(Passed))> control{};
  msghdr header{};
};

bool send_request(int socket, const Passed& passed) {
  RequestMessage message;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof passed);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), passed.data(), sizeof passed);
  return TEMP_FAILURE_RETRY(::sendmsg(socket, &message.header, MSG_NOSIGNAL)) == 1;
}

bool receive_request(int socket, Passed& passed) {
  RequestMessage message;
  const ssize_t received = TEMP_FAILURE_RETRY(::recvmsg(socket, &message.header, 0));
  if (received != 1 || message.header.msg_controllen == 0) {
    return false;
  }
  std::memcpy(passed.data(), CMSG_DATA(CMSG_FIRSTHDR(&message.header)), sizeof passed);
  return true;
}

template <class Call, class Byte>
bool transfer_all(Call call, int descriptor, Byte* bytes, std::size_t count) {
  for (std::size_t done = 0; done < count;) {
    const ssize_t moved = TEMP_FAILURE_RETRY(call(descriptor, bytes + done, count - done));
    if (moved <= 0) {
      return false;
    }
    done += static_cast<std::size_t>(moved);
  }
  return true;
}

// An MPI launcher waits until its pipes are closed, so the helper must not keep any open.
void close_all_but(int kept) {
  std::vector<int> open;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    open.push_back(std::stoi(entry.path().filename()));
  }
  for (const int descriptor : open) {
    if (descriptor != kept) {
      ::close(descriptor);
    }
  }
  for (int standard = 0; standard <= STDERR_FILENO; ++standard) {
    ::open("/dev/null", O_RDWR);
  }
}

[[noreturn]] void fail_to_run() {
  proto::fail(ErrorCode::storage,
              "cannot start the process that inspects files: ", proto::system_reason(errno));
}

}  // namespace

ForkServer::ForkServer(const std::function<void()>& prepare, const Work& work) {
  std::array<int, 2> ends{};
  const int result = ::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data());
  if (result != 0) {
    fail_to_run();
  }
  helper_ = ::fork();
  if (helper_ == 0) {
    serve(ends[1], prepare, work);
  }
  ::close(ends[1]);
  socket_ = ends[0];
  if (helper_ < 0) {
    ::close(socket_);
    fail_to_run();
  }
}

ForkServer::~ForkServer() {
  ::shutdown(socket_, SHUT_RDWR);
  ::close(socket_);
  TEMP_FAILURE_RETRY(::waitpid(helper_, nullptr, 0));
}

bool ForkServer::is_alive() const {
  char ignored = 0;
  return ::recv(socket_, &ignored, 1, MSG_DONTWAIT | MSG_PEEK) != 0;
}

// The helper ends when its socket closes. It ignores SIGTERM and SIGINT, because the server goes on for a
// while after them.
void ForkServer::serve(int socket, const std::function<void()>& prepare, const Work& work) try {
  ::prctl(PR_SET_NAME, "millrace-helper");
  std::signal(SIGTERM, SIG_IGN);
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  close_all_but(socket);
  bool prepared = false;
  for (Passed passed{}; receive_request(socket, passed); prepared = true) {
    if (!prepared) {
      prepare();
    }
    const pid_t child = ::fork();
    if (child == 0) {
      work_and_exit(work, passed[0], passed[1]);
    }
    int status = -errno;
    ::close(passed[0]);
    ::close(passed[1]);
    if (child > 0) {
      TEMP_FAILURE_RETRY(::waitpid(child, &status, 0));
    }
    ::send(socket, &status, sizeof status, MSG_NOSIGNAL);
  }
  ::_exit(0);
} catch (...) {
  ::_exit(1);
}

void ForkServer::check_progress(int /*signal*/) {
  static std::atomic<int> idle_ticks;
  const bool made_progress = progressed.exchange(false);
  idle_ticks = made_progress ? 0 : idle_ticks + 1;
  if (idle_ticks >= most_idle_ticks) {
    ::_exit(status_of_hang);
  }
}

// The timer counts processor time, so a slow file system is not taken for a hang.
void ForkServer::work_and_exit(const Work& work, int file, int answer) {
  const rlimit no_core{};
  ::setrlimit(RLIMIT_CORE, &no_core);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGABRT, SIGILL}) {
    std::signal(fault, SIG_DFL);
  }
  std::signal(SIGPROF, check_progress);
  const itimerval ticks{.it_interval = {.tv_sec = 0, .tv_usec = tick_us},
                        .it_value = {.tv_sec = 0, .tv_usec = tick_us}};
  ::setitimer(ITIMER_PROF, &ticks, nullptr);
  AnswerHead head;
  std::string bytes;
  try {
    bytes = work(file);
  } catch (const Error& error) {
    head.error_code = static_cast<std::uint64_t>(error.code());
    bytes = error.what();
  }
  std::signal(SIGPROF, SIG_IGN);
  head.bytes = bytes.size();
  bool sent = transfer_all(::write, answer, reinterpret_cast<const char*>(&head), sizeof head);
  if (sent) {
    sent = transfer_all(::write, answer, bytes.data(), bytes.size());
  }
  ::_exit(sent ? 0 : 1);
}

std::string ForkServer::run(int file) const {
  std::array<int, 2> pipe{};
  const int result = ::pipe2(pipe.data(), O_CLOEXEC);
  if (result != 0) {
    fail_to_run();
  }
  const std::unique_ptr<int, void (*)(const int*)> reading(pipe.data(),
                                                           [](const int* end) { ::close(*end); });
  const bool asked = send_request(socket_, {file, pipe[1]});
  ::close(pipe[1]);
  if (!asked) {
    fail_to_run();
  }
  AnswerHead head;
  std::string bytes;
  bool answered = transfer_all(::read, *reading, reinterpret_cast<char*>(&head), sizeof head);
  if (answered) {
    bytes.resize(head.bytes);
    answered = transfer_all(::read, *reading, bytes.data(), bytes.size());
  }
  int status = -EPIPE;
  TEMP_FAILURE_RETRY(::recv(socket_, &status, sizeof status, 0));
  if (answered && head.error_code != 0) {
    throw Error(static_cast<ErrorCode>(head.error_code), bytes);
  }
  if (answered) {
    return bytes;
  }
  if (status < 0) {
    errno = -status;
    fail_to_run();
  }
  const bool hung = WIFEXITED(status) && WEXITSTATUS(status) == status_of_hang;
  proto::fail(ErrorCode::bad_file, "the process that read its metadata ",
              hung ? "did not come to an end"
                   : proto::concat("crashed", WIFSIGNALED(status)
                                                  ? proto::concat(" (", ::strsignal(WTERMSIG(status)), ")")
                                                  : ""),
              "; the file is probably damaged");
}

}  // namespace millrace::server
