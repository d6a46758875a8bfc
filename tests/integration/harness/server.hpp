// A real server under mpirun.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tests/integration/harness/process.hpp"

namespace millrace::test {

class Server {
 public:
  // Returns when the server is ready. `flags` go to `millrace serve`; `prefix` comes before mpirun.
  explicit Server(int aggregators, const Command& flags = {}, const Command& prefix = {});
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  Path contact() const { return scratch_ / "contact.json"; }
  std::string log() const { return process_.output(); }
  bool running() { return process_.running(); }
  Process& launcher() { return process_; }
  pid_t pid(int aggregator) const { return pids_.at(aggregator); }

  // One number of each aggregator's status, such as "bytes_written", and their sum.
  std::vector<std::uint64_t> status(const std::string& key) const;
  std::uint64_t total(const std::string& key) const;

  // Both return the exit status. Jobs that are still running get no grace.
  int stop();
  int wait() { return process_.wait(); }

 private:
  Scratch scratch_;  // also takes the sockets that a killed server leaves
  Process process_;
  std::vector<pid_t> pids_;
};

// Starting a server takes longer than most tests, so those with the same needs share one. It is replaced if
// it has died, and stopped when the program ends.
Server& shared_server(int aggregators, const Command& flags = {});

}  // namespace millrace::test
