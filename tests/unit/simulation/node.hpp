// An aggregator: the real jobs and sequencer, wired as server/aggregator.cpp and its switchboard wire them.
#pragma once

#include "server/jobs/job.hpp"
#include "server/jobs/sequencer.hpp"
#include "tests/unit/simulation/storage.hpp"

namespace millrace::test {

// Counts the memory that a job's credit lets it take on one aggregator, without asking the sequencer.
class Meter {
 public:
  void see(const proto::Body& order);
  void see(const server::Done& done);
  void retire(proto::Position retired);

  std::uint64_t bytes() const { return bytes_; }
  std::uint64_t slots() const { return held_.size(); }

 private:
  std::vector<std::optional<proto::Transfer>> calls_;
  std::map<proto::DecompositionId, std::shared_ptr<const server::Route>> routes_;
  proto::Position granted_;
  std::deque<std::pair<proto::Position, std::uint64_t>> held_;
  std::uint64_t bytes_ = 0;
};

class Node {
 public:
  // `first` is aggregator 0, or null if this is.
  Node(Agenda& agenda, const server::Settings& settings, std::uint32_t aggregators, Storage& storage,
       Node* first);

  // Returns the caller's ticket.
  std::uint64_t accept(Socket& socket, std::shared_ptr<const server::Window> window);
  void notice_death(std::uint64_t ticket);

  void take(server::Done done);
  void stop();
  void let_an_hour_pass();
  void tend();

  std::string stalls() const;
  void check_clean_exit() const;

 private:
  struct Caller {
    std::unique_ptr<Socket> socket;
    std::shared_ptr<const server::Window> window;
    std::optional<proto::Hello> hello;
    proto::JobId job{};
    bool dismissed = false;
  };
  struct Member {
    server::Job job;
    std::map<std::uint32_t, std::uint64_t> tickets;
    Meter meter;
  };

  void hear(std::uint64_t ticket, proto::Link::Arrival arrival);
  void received(std::uint64_t ticket, proto::Message message);
  void dismiss(std::uint64_t ticket);
  void seat(const proto::Message& message);
  void from_sequencer(proto::Message message);
  void to_sequencer(proto::Message message);
  void to_aggregator(std::uint32_t aggregator, proto::Message message);
  void act_for(Member& member);
  void turn();
  void check_budget();

  Agenda& agenda_;
  Storage& storage_;
  std::uint32_t index_;
  std::uint64_t budget_;
  proto::Arena arena_;
  proto::Instant now_;
  std::deque<Caller> callers_;  // by ticket; on aggregator 0, that of another aggregator is its index
  std::map<proto::JobId, Member> members_;
  std::optional<server::Sequencer> sequencer_;
  std::unique_ptr<Socket> uplink_;
  std::vector<server::Done> done_;
  Thread thread_{agenda_, [this] { turn(); }};
  bool exited_ = false;
};

}  // namespace millrace::test
