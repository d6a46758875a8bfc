// One rank of a History job as a process of its own, for tests to kill or stop. It writes its records, prints
// "written", and on SIGUSR1 closes the file. On SIGUSR2 it writes as many again, starts to close, and exits.
// On SIGHUP it exits, and a handler that is older than the connection closes the file. SIGALRM calls exit()
// wherever the rank is, and that handler then tries to finish.
#include <csignal>
#include <iostream>

#include "tests/integration/harness/ranks.hpp"

namespace {

std::function<void()> last_words = [] {};

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() != 8) {
    throw std::invalid_argument("usage: CONTACT JOB RANK SIZE PATH FORMAT_NUMBER CELLS RECORDS");
  }
  sigset_t go_on;
  sigemptyset(&go_on);
  sigaddset(&go_on, SIGUSR1);
  sigaddset(&go_on, SIGUSR2);
  sigaddset(&go_on, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &go_on, nullptr);
  std::atexit([] { last_words(); });

  auto io = millrace::connect(
      {.job = words[1], .rank = std::stoi(words[2]), .size = std::stoi(words[3]), .contact = words[0]});
  static millrace::Connection* const connection = &io;
  std::signal(SIGALRM, [](int) {  // NOLINT(bugprone-signal-handler): as models do
    last_words = [] { std::cout << millrace::test::failure_of([] { connection->finish(); }).value().what(); };
    std::exit(3);
  });
  const auto format = static_cast<millrace::Format>(std::stoi(words[5]));
  millrace::test::History history(io, words[4], {.format = format}, std::stoll(words[6]));
  history.write_records(0, std::stoll(words[7]));
  std::cout << "written" << std::endl;

  int received = 0;
  sigwait(&go_on, &received);
  if (received == SIGUSR2) {
    history.write_records(std::stoll(words[7]), 2 * std::stoll(words[7]));
    history.file.close_async();
    std::exit(0);
  }
  const auto conclude = [&] {
    std::cout << "closing" << std::endl;
    history.file.close();
    io.finish();
  };
  if (received == SIGHUP) {
    last_words = conclude;
    std::exit(0);
  }
  conclude();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
