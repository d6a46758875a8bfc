// An aggregator's network thread: it joins the sockets to the jobs, the sequencer and the conveyor.
#pragma once

#include <atomic>

#include "server/jobs/job.hpp"
#include "server/jobs/sequencer.hpp"
#include "server/steps/conveyor.hpp"
#include "server/telemetry/logbook.hpp"
#include "server/transport/listener.hpp"
#include "server/transport/switchboard.hpp"

namespace millrace::server {

class Aggregator final : Switchboard::Operator {
 public:
  struct Parts {
    const Settings& settings;
    const proto::Contact& contact;
    std::uint32_t index;
    zmq::context_t& context;
    Listener& listener;
    proto::Arena& arena;
    Conveyor& conveyor;
    std::atomic<bool>& stop_requested;  // by a signal, whose handler also rings the conveyor's doorbell
  };

  explicit Aggregator(const Parts& parts);

  // Returns when the server has stopped in good order. If it cannot go on, the ranks are told, and this
  // throws: a collective may then be hanging, so the process must end without waiting for it.
  void run();

  AggregatorStatus status() const;

 private:
  struct Member {
    Job job;
    std::map<std::uint32_t, std::uint64_t> tickets;  // of the ranks that are connected here
    proto::Position ready;
    proto::Instant moving;  // when it last was, or last had nobody to wait for
    bool stall_logged = false;
  };

  void received(const Caller& caller, proto::Message message) override;
  void delivered(proto::JobId job, const proto::Piece& piece) override;
  void left(const Caller& caller, const proto::Goodbye& goodbye) override;
  void lost(const Caller& caller, const std::string& how) override;

  void turn();
  void from_rank(const Caller& caller, proto::Message message);
  void from_observer(const Caller& caller, proto::Message message);
  void from_sequencer(proto::Message message);
  void seat(proto::Message message);
  void to_sequencer(proto::Message message);
  void to_aggregator(std::uint32_t aggregator, proto::Message message);
  bool act();
  bool act_for(Member& member);
  void watch_storage();
  void tend();
  void see_off();
  void answer_stoppers();
  std::optional<std::string> stall_of(proto::JobId id, const Member& member) const;

  Parts parts_;
  proto::Instant now_ = std::chrono::steady_clock::now();
  proto::Instant started_ = now_;
  proto::Instant tended_ = now_;
  proto::Instant slow_step_logged_;  // when that step began
  Logbook logbook_{now_};
  Switchboard switchboard_;
  std::map<proto::JobId, Member> members_;
  std::optional<proto::Line> uplink_;   // to aggregator 0, on the others
  std::optional<Sequencer> sequencer_;  // on aggregator 0, with the tickets of the others
  std::vector<std::uint64_t> peers_;
  std::vector<std::vector<proto::Message>> unsent_;  // to aggregators that have not called yet
  std::vector<std::uint64_t> stoppers_;              // observers who wait to hear how the server ends
  std::optional<Error> doom_;
  bool exiting_ = false;
};

}  // namespace millrace::server
