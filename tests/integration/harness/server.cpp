#include "tests/integration/harness/server.hpp"

#include <cstdio>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <numeric>

#include "server/admin.hpp"

namespace millrace::test {

Server::Server(int aggregators, const Command& flags, const Command& prefix)
    : process_(prefix + Command{"env", "TMPDIR=" + scratch_.path().string()} + mpirun(aggregators) +
               node_wrapper() + Command{MILLRACE_COMMAND, "serve", "--contact", contact()} + flags) {
  wait_until("the server is ready", [this] { return exists(contact()) || !running(); });
  if (!running()) {
    throw std::runtime_error("the server did not start:\n" + log());
  }
  for (const std::uint64_t pid : status("pid")) {
    pids_.push_back(static_cast<pid_t>(pid));
  }
}

Server::~Server() {
  try {
    if (running()) {
      stop();
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "stopping a server: %s\n", error.what());
  }
  if (setting("MILLRACE_TEST_LOGS", 0) != 0) {
    std::fputs(log().c_str(), stderr);
  }
}

std::vector<std::uint64_t> Server::status(const std::string& key) const {
  std::vector<std::uint64_t> numbers;
  for (const std::string& report : server::request_status(contact(), patience)) {
    numbers.push_back(nlohmann::json::parse(report).at(key));
  }
  return numbers;
}

std::uint64_t Server::total(const std::string& key) const {
  const auto numbers = status(key);
  return std::accumulate(numbers.begin(), numbers.end(), std::uint64_t{0});
}

int Server::stop() {
  server::request_stop(contact(), {}, std::chrono::seconds(10));
  return wait();
}

Server& shared_server(int aggregators, const Command& flags) {
  static std::map<std::pair<int, Command>, std::unique_ptr<Server>> servers;
  auto& server = servers[{aggregators, flags}];
  if (!server || !server->running()) {
    server = std::make_unique<Server>(aggregators, flags);
  }
  return *server;
}

}  // namespace millrace::test
