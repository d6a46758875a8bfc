// An aggregator's network thread: it connects Aggregator to the sockets, the clock and the step queue.
#pragma once

#include <atomic>

#include "server/aggregator.hpp"
#include "server/steps/step_queue.hpp"
#include "server/transport/listener.hpp"
#include "server/transport/mapped_staging.hpp"

namespace millrace::server {

class NetworkLoop final : Aggregator::Host {
 public:
  struct Parts {
    const Settings& settings;
    const proto::Contact& contact;
    std::uint32_t index;
    zmq::context_t& context;
    Listener& listener;
    proto::Arena& arena;
    proto::CloseCounts& close_counts;
    StepQueue& steps;
    std::atomic<bool>& stop_requested;  // set by a signal handler, which also wakes this loop
  };

  explicit NetworkLoop(const Parts& parts);

  // Returns when the server has stopped in good order. If it cannot go on, the ranks are told, and this
  // throws: a collective may then be hanging, so the process must end without waiting for it.
  void run();

  AggregatorStatus status() const;

 private:
  void transmit(const std::string& identity, proto::Packet packet) override;
  std::shared_ptr<SharedStaging> map_staging(const wire::Hello& hello) override { return mapper_.map(hello); }
  bool has_ended(const wire::Hello& hello) const override {
    return proto::has_ended(hello.machine(), hello.pid());
  }
  std::uint64_t most_ranks() const override { return most_ranks_; }
  void send_to_parent(const proto::Message& message) override { uplink_->send(message); }
  void queue_step(StepInput input) override { parts_.steps.push(std::move(input)); }
  std::optional<RunningStep> running_step() const override;
  std::string status_json() const override { return to_json(status()); }
  void warn(const std::string& text) override;

  void run_once();
  void receive();
  void poll(proto::Instant now);
  void end();

  Parts parts_;
  std::uint64_t most_ranks_;
  proto::Instant started_ = std::chrono::steady_clock::now();
  proto::Instant polled_ = started_;
  proto::Instant pruned_ = started_;  // when the listener last forgot the links that are over
  StagingMapper mapper_;
  JobHistory job_history_{started_};
  std::optional<proto::ServerConnection> uplink_;  // to the parent; aggregator 0 has none
  Aggregator aggregator_;
};

}  // namespace millrace::server
