// A TCP relay on loopback between clients and a server, which can cut or hold what passes through it.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "tests/integration/harness/server.hpp"

namespace millrace::test {

class Relay {
 public:
  explicit Relay(const Server& server);
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay();

  // The server's contact file, with the relay's TCP addresses in place of the aggregators'.
  Path contact() const { return scratch_ / "contact.json"; }

  // Each time this many more bytes have passed, the connection that carries the last is closed, and what it
  // had in flight is lost. 0 stops the cutting.
  void cut_every(std::uint64_t bytes) { period_ = bytes; }
  int cuts() const { return cuts_; }

  // Traffic with this aggregator waits. -1 lets everything through again.
  void hold(int aggregator) { held_ = aggregator; }

  std::uint64_t bytes_passed() const { return passed_; }
  std::string first_traffic() const;         // about 1 MiB at most
  std::string first_client_traffic() const;  // of that, what the first connection's client sent

 private:
  struct Port {
    int listener;
    std::uint16_t target;
  };

  // One direction of a connection.
  struct Lane {
    int from;
    int to;
    int aggregator;
    bool from_first_client = false;
  };

  void serve();
  void admit(int aggregator);
  bool forward(const Lane& lane);
  void hang_up(Lane lane);

  Scratch scratch_;
  std::vector<Port> ports_;
  std::vector<Lane> lanes_;
  bool had_client_ = false;
  std::uint64_t since_cut_ = 0;
  std::atomic<std::uint64_t> period_ = 0;
  std::atomic<std::uint64_t> passed_ = 0;
  std::atomic<int> cuts_ = 0;
  std::atomic<int> held_ = -1;
  std::atomic<bool> stopping_ = false;
  mutable std::mutex mutex_;
  std::string first_traffic_;
  std::string first_client_traffic_;
  std::thread thread_;
};

}  // namespace millrace::test
