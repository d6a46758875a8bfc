// An aggregator: the product's own, with simulated sockets, clock and storage around it.
#pragma once

#include "server/aggregator.hpp"
#include "tests/unit/simulation/agenda.hpp"

namespace millrace::test {

// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): it is final, which the check cannot see here
class Node;

// The end of a connection that a rank or an aggregator has made to a node.
class Socket {
 public:
  using Listener = std::function<void(proto::ReliableLink::Arrival)>;

  // Its Hello is queued. The node can map `staging`, if that is given.
  Socket(Agenda& agenda, Node& node, proto::Message hello, std::shared_ptr<server::SharedStaging> staging,
         Listener listener);

  void flush();
  void close();
  void be_missed();  // the node finds that the process has ended

  proto::ReliableLink link;

 private:
  Node& node_;
  Wire inbound_;
  std::uint32_t pid_;
  Wire outbound_;
};

class Node final : server::Aggregator::Host {
 public:
  // What all nodes of a server share.
  struct Plan {
    server::Settings settings;
    std::uint32_t aggregators = 1;
    std::uint32_t fan_out = server::usual_fan_out;
    std::function<void(std::uint32_t aggregator, server::StepInput)> queue_step;
  };

  // Its parent is among the `earlier` ones.
  Node(Agenda& agenda, const Plan& plan, std::uint32_t index, std::deque<Node>& earlier);

  std::uint32_t process() const { return thread_.process; }
  std::uint64_t block_bytes() const { return aggregator_.block_bytes(); }

  bool has_pending_close() const { return close_counts_.closes != 0; }

  // For sockets. A process id serves as the identity of its one socket.
  std::uint32_t accept(Wire& to_socket, std::shared_ptr<server::SharedStaging> staging);
  void receive(std::uint32_t pid, proto::Packet packet);
  void notice_death(std::uint32_t pid);

  void take(server::StepResult done);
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
  std::shared_ptr<server::SharedStaging> map_staging(const wire::Hello& hello) override;
  bool has_ended(const wire::Hello& hello) const override { return peers_.at(hello.pid()).dead; }
  std::uint64_t most_ranks() const override { return UINT32_MAX; }
  void send_to_parent(const proto::Message& message) override { uplink_->link.send(message); }
  void queue_step(server::StepInput work) override { plan_.queue_step(index_, std::move(work)); }
  std::optional<server::RunningStep> running_step() const override { return std::nullopt; }
  std::string status_json() const override { return "{}"; }
  void warn(const std::string& text) override { require(false, "a warning: ", text); }

  server::AggregatorStatus status() const;
  void pass_time(std::chrono::milliseconds time);
  void turn();
  void check_budget();

  Agenda& agenda_;
  const Plan& plan_;
  std::uint32_t index_;
  proto::Arena arena_;
  proto::Instant now_;
  proto::CloseCounts close_counts_;
  server::JobHistory job_history_{now_};
  std::vector<Peer> peers_;  // by process id
  server::Aggregator aggregator_;
  std::optional<Socket> uplink_;
  std::vector<server::StepResult> done_;
  Thread thread_{agenda_, [this] { turn(); }};
};

}  // namespace millrace::test
