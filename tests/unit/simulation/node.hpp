// An aggregator: the product's own, with simulated sockets, clock and storage around it.
#pragma once

#include "server/aggregator.hpp"
#include "tests/unit/simulation/storage.hpp"

namespace millrace::test {

// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): it is final, which the check cannot see here
class Node;

// The end of a connection that a rank or an aggregator has made to a node.
class Socket {
 public:
  using Listener = std::function<void(proto::Link::Arrival)>;

  // Its Hello is queued. The node can map `staging`, if that is given.
  Socket(Agenda& agenda, Node& node, proto::JobId job, proto::Hello hello,
         std::shared_ptr<server::SharedStaging> staging, Listener listener);

  void flush();
  void close();
  void be_missed();  // the node finds that the process has ended

  proto::Link link;

 private:
  Node& node_;
  Wire inbound_;
  std::uint32_t pid_;
  Wire outbound_;
};

class Node final : server::Aggregator::Host {
 public:
  // `first` is aggregator 0, or null if this is.
  Node(Agenda& agenda, const server::Settings& settings, std::uint32_t index, std::uint32_t aggregators,
       Storage& storage, Node* first);

  // For sockets. A process id serves as the identity of its one socket.
  std::uint32_t accept(Wire& to_socket, std::shared_ptr<server::SharedStaging> staging);
  void receive(std::uint32_t pid, proto::Packet packet);
  void notice_death(std::uint32_t pid);

  void take(server::Done done);
  void stop();
  void let_an_hour_pass();
  void ping();

  std::string stalls() const;
  void check_clean_exit() const;

 private:
  struct Peer {
    Wire* wire;
    std::shared_ptr<server::SharedStaging> staging;
    bool dead = false;
  };

  void transmit(const std::string& identity, proto::Packet packet) override;
  std::shared_ptr<server::SharedStaging> map_staging(const proto::Hello& hello) override;
  bool has_ended(const proto::Hello& hello) const override { return peers_.at(hello.pid).dead; }
  std::uint64_t most_ranks() const override { return UINT32_MAX; }
  void send_to_first(const proto::Message& message) override { uplink_->link.send(message); }
  void queue_step(server::Work work) override { storage_.push(index_, std::move(work)); }
  std::optional<proto::Instant> step_began() const override { return std::nullopt; }
  std::string status_json() const override { return "{}"; }
  void warn(const std::string& text) override { require(false, "a warning: ", text); }

  server::AggregatorStatus status() const;
  void pass_time(std::chrono::milliseconds time);
  void turn();
  void check_budget();

  Agenda& agenda_;
  Storage& storage_;
  server::Settings settings_;
  std::uint32_t index_;
  proto::Arena arena_;
  proto::Instant now_;
  server::Logbook logbook_{now_};
  std::vector<Peer> peers_;  // by process id
  server::Aggregator aggregator_;
  std::optional<Socket> uplink_;
  std::vector<server::Done> done_;
  Thread thread_{agenda_, [this] { turn(); }};
};

}  // namespace millrace::test
