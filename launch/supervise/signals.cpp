#include "launch/supervise/signals.hpp"

#include <csignal>
#include <cstring>
#include <string>

namespace millrace::launch {
namespace {

sigset_t held_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    if (action.sa_handler != SIG_IGN) {  // an ignored signal, as under nohup, stays ignored
      sigaddset(&signals, number);
    }
  }
  return signals;
}

}  // namespace

Interrupted::Interrupted(int signal)
    : std::runtime_error(std::string("ended by a signal: ") + strsignal(signal)), signal_(signal) {}

void hold_signals() {
  std::signal(SIGCHLD, SIG_DFL);  // were it ignored, children would leave no exit status
  const sigset_t signals = held_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

void release_signals() {
  const sigset_t signals = held_signals();
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
}

std::optional<Signal> next_signal(std::chrono::milliseconds timeout) {
  const sigset_t signals = held_signals();
  const timespec wait{.tv_sec = timeout.count() / 1000, .tv_nsec = timeout.count() % 1000 * 1'000'000};
  siginfo_t information{};
  const int number = sigtimedwait(&signals, &information, &wait);
  if (number < 0 || number == SIGCHLD) {
    return std::nullopt;
  }
  // When a terminal hangs up, the kernel tells the session's leader only.
  return Signal{.number = number, .from_terminal = information.si_code == SI_KERNEL && number != SIGHUP};
}

void pause_unless_interrupted(std::chrono::milliseconds timeout) {
  const std::optional<Signal> signal = next_signal(timeout);
  if (signal) {
    throw Interrupted(signal->number);
  }
}

}  // namespace millrace::launch
