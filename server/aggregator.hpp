// What an aggregator decides: it joins its connections to its jobs, the sequencer and the steps. It has no
// socket, MPI call or clock, so the simulation runs this very class.
#pragma once

#include "server/jobs/job.hpp"
#include "server/sequencer/sequencer.hpp"
#include "server/steps/storage_watchdog.hpp"
#include "server/telemetry/job_history.hpp"
#include "server/transport/aggregator_tree.hpp"

namespace millrace::server {

class Aggregator final : ConnectionTable::Receiver {
 public:
  // The process around it.
  class Host : public ConnectionTable::Transport {
   public:
    virtual void send_to_parent(const proto::Message& message) = 0;  // never called on aggregator 0
    virtual void queue_step(StepInput work) = 0;
    virtual std::optional<RunningStep> running_step() const = 0;
    virtual std::string status_json() const = 0;
    virtual void warn(const std::string& text) = 0;

   protected:
    ~Host() = default;
  };

  struct Parts {
    const Settings& settings;
    std::uint32_t index;
    std::uint32_t aggregators;
    proto::Arena& arena;
    JobHistory& job_history;
    Host& host;
    std::uint32_t fan_out = usual_fan_out;
  };

  Aggregator(const Parts& parts, proto::Instant now);

  // Events, at the time that was last set. Any of them may throw if the server cannot go on.
  void set_time(proto::Instant now) { now_ = now; }
  void receive(const std::string& identity, proto::Packet packet);
  void from_parent(proto::Message message);
  void finish_step(StepResult done);
  void stop(std::chrono::milliseconds grace) { to_sequencer({.body = proto::Stop{grace}}); }

  // Looks for silent peers, stalled jobs and hanging storage. Call it once every polling_interval().
  void poll();

  // Does and sends all that follows from the events so far.
  void act();

  // It has been told to exit, or cannot go on.
  bool is_over() const { return exiting_ || failure_; }
  const std::optional<Error>& failure() const { return failure_; }
  void fail(const Error& error) { failure_ = error; }

  // Once it is over: tells the ranks and the other aggregators why, if that is news. Afterwards it only
  // receives, and answers those who asked it to stop, until it is settled.
  void announce_end();
  void answer_stoppers();
  bool settled() const { return connections_.settled(); }

  std::uint64_t block_bytes() const;  // of all jobs, here or in the staging of their ranks

  // Adds its connections, the memory of its blocks, and how its jobs stand.
  void fill_in(AggregatorStatus& status) const;

 private:
  struct Member {
    Member(proto::JobId id, const proto::Admit& admission, const Parts& parts, std::size_t children,
           proto::Instant now)
        : job(id, admission, parts.index, parts.aggregators, parts.arena), below(children), moving(now) {}

    Job job;
    std::map<std::uint32_t, std::uint64_t> connections;  // of the ranks that are connected here
    std::vector<proto::Progress> below;                  // by child
    proto::Progress reported;                            // to the parent
    proto::Position ready;
    proto::Instant moving;  // when it last was, or last had nobody to wait for
    bool stall_logged = false;
  };

  void received(const Connection& from, proto::Message message) override;
  void delivered(const Connection& to, proto::JobId job) override;
  void left(const Connection& from, const proto::Goodbye& goodbye) override;
  void lost(const Connection& connection, const std::string& how) override;

  void from_observer(const Connection& from, proto::Message message);
  void from_rank(const Connection& from, proto::Message message);
  void register_rank(const proto::Message& message);
  void to_sequencer(proto::Message message);
  void from_child(std::size_t child, proto::Message message);
  void take_order(proto::Message message);
  void report_progress(proto::JobId id, Member& member);
  void watch_memory();
  bool act_once();
  void act_for(Member& member);
  void watch_storage();
  std::optional<std::string> stall_of(proto::JobId id, const Member& member) const;

  Parts parts_;
  proto::Instant now_;
  proto::Instant started_ = now_;
  StorageWatchdog watchdog_;
  proto::Instant standstill_logged_;  // when that began
  bool excess_logged_ = false;
  ConnectionTable connections_;
  AggregatorTree tree_;
  std::map<proto::JobId, Member> members_;
  std::optional<Sequencer> sequencer_;   // on aggregator 0
  std::vector<std::uint64_t> stoppers_;  // observers who wait to hear how the server ends
  std::optional<Error> failure_;
  bool exiting_ = false;
};

}  // namespace millrace::server
