#include "tests/unit/simulation/node.hpp"

namespace millrace::test {

using namespace proto;
using namespace server;

Socket::Socket(Agenda& agenda, Node& node, Message hello, std::shared_ptr<SharedStaging> staging,
               Listener listener)
    : node_(node),
      inbound_(
          agenda,
          [this, listener = std::move(listener)](Packet packet) {
            listener(link.receive(decode_packet(std::move(packet))));
          },
          Agenda::running),
      pid_(node.accept(inbound_, std::move(staging))),
      outbound_(
          agenda, [this](Packet packet) { node_.receive(pid_, std::move(packet)); }, node.process()) {
  hello.body.mutable_hello()->set_pid(pid_);
  link.send(hello);
}

void Socket::flush() {
  for (Packet& packet : link.take_packets()) {
    outbound_.send(std::move(packet));
  }
}

void Socket::close() {
  inbound_.close();
  outbound_.cut();
}

void Socket::be_missed() {
  outbound_.close();
  node_.notice_death(pid_);
}

// The arena has room to spare, so that an excess shows in check_budget().
Node::Node(Agenda& agenda, const Plan& plan, std::uint32_t index, std::deque<Node>& earlier)
    : agenda_(agenda),
      plan_(plan),
      index_(index),
      arena_(std::max<std::uint64_t>(1U << 20, plan.settings.memory), Arena::Sharing::none),
      aggregator_({.settings = plan.settings,
                   .index = index,
                   .aggregators = plan.aggregators,
                   .arena = arena_,
                   .close_counts = close_counts_,
                   .job_history = job_history_,
                   .host = *this,
                   .fan_out = plan.fan_out},
                  now_) {
  if (index == 0) {
    return;
  }
  uplink_.emplace(agenda, earlier.at(parent_of(index, plan.fan_out)),
                  hello_of(wire::Hello::AGGREGATOR, index), nullptr, [this](ReliableLink::Arrival arrival) {
                    for (Message& message : arrival.messages) {
                      aggregator_.from_parent(std::move(message));
                      check_budget();
                    }
                    thread_.wake();
                  });
  thread_.wake();
}

std::uint32_t Node::accept(Wire& to_socket, std::shared_ptr<SharedStaging> staging) {
  const std::uint32_t caller = std::exchange(Agenda::running, process());
  peers_.push_back({.wire = &to_socket, .staging = std::move(staging)});
  Agenda::running = caller;
  return peers_.size() - 1;
}

void Node::receive(std::uint32_t pid, Packet packet) {
  aggregator_.receive(std::to_string(pid), std::move(packet));
  thread_.wake();
}

void Node::transmit(const std::string& identity, Packet packet) {
  peers_.at(std::stoul(identity)).wire->send(std::move(packet));
}

std::shared_ptr<SharedStaging> Node::map_staging(const wire::Hello& hello) {
  return peers_.at(hello.pid()).staging;
}

void Node::pass_time(std::chrono::milliseconds time) {
  aggregator_.set_time(now_ += time);
  aggregator_.poll();
  thread_.wake();
}

// A process is looked for when it has missed two polls.
void Node::notice_death(std::uint32_t pid) {
  peers_.at(pid).dead = true;
  for (int polls = 0; polls < 3; ++polls) {
    pass_time(polling_interval(plan_.settings.timeout));
  }
}

void Node::let_an_hour_pass() {
  pass_time(std::chrono::hours(1));
}

void Node::turn() {
  for (StepResult& done : std::exchange(done_, {})) {
    aggregator_.finish_step(std::move(done));
  }
  aggregator_.act();
  require(!aggregator_.failure(), "aggregator ", index_, " fails");
  check_budget();
  if (uplink_) {
    uplink_->flush();
  }
}

AggregatorStatus Node::status() const {
  AggregatorStatus status;
  aggregator_.fill_in(status);
  return status;
}

void Node::check_budget() {
  const std::uint64_t budget = MemoryPlan(plan_.settings.memory).input;
  const std::uint64_t held = aggregator_.block_bytes();
  require(held <= budget, "blocks of ", held, " bytes exceed the budget of ", budget);
  agenda_.tally["moments with over half the budget taken"] += held > budget / 2 ? 1 : 0;
}

void Node::take(StepResult done) {
  done_.push_back(std::move(done));
  thread_.wake();
}

void Node::stop() {
  aggregator_.stop(std::chrono::seconds(agenda_.dice.below(2)));
  thread_.wake();
}

void Node::ping() {
  if (uplink_) {
    uplink_->link.ping();
  }
  thread_.wake();
}

std::string Node::stalls() const {
  std::string text;
  for (const JobStatus& job : status().jobs) {
    if (!job.ended) {
      text += concat("\n  aggregator ", index_, ", ", job.name, ": ", job.calls, " calls retired, ",
                     job.stall.empty() ? "waiting for no rank" : job.stall);
    }
  }
  return text;
}

void Node::check_clean_exit() const {
  require(close_counts_.all == 0, "a close is counted for ever");
  require(aggregator_.is_over() && stalls().empty(), "aggregator ", index_, " does not exit", stalls());
  require(arena_.used() == 0, "aggregator ", index_, " leaks ", arena_.used(), " bytes");
}

}  // namespace millrace::test
