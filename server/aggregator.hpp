// An aggregator's logic: it passes messages between its connections, its jobs, the sequencer and the step
// queue. It has no socket, MPI call or clock, so the simulation runs this same class.
#pragma once

#include "server/jobs/access_queue.hpp"
#include "server/jobs/job.hpp"
#include "server/jobs/pending_closes.hpp"
#include "server/local/local_jobs.hpp"
#include "server/local/local_reports.hpp"
#include "server/sequencer/sequencer.hpp"
#include "server/steps/storage_watchdog.hpp"
#include "server/telemetry/job_history.hpp"
#include "server/transport/aggregator_tree.hpp"

namespace millrace::server {

class Aggregator final : ConnectionTable::Receiver {
 public:
  // What the aggregator needs from its process. NetworkLoop implements it, and so does the simulation.
  class Host : public ConnectionTable::Transport {
   public:
    virtual void send_to_parent(const proto::Message& message) = 0;  // never called on aggregator 0
    virtual void queue_step(StepInput input) = 0;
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
    proto::CloseCounts& close_counts;
    JobHistory& job_history;
    Host& host;
    std::uint32_t fan_out = usual_fan_out;
  };

  Aggregator(const Parts& parts, proto::Instant now);

  // Events. Each happens at the time last given to set_time(), and throws if the server cannot go on.
  void set_time(proto::Instant now) { now_ = now; }
  void receive(const std::string& identity, proto::Packet packet);
  void from_parent(proto::Message message);
  void finish_step(StepResult result);
  void stop(std::chrono::milliseconds grace);

  // Looks for silent peers, stalled jobs and hanging storage. Call it once every polling_interval().
  void poll();

  // Takes the actions that follow from the events so far, and sends the resulting messages.
  void act();

  // Whether the aggregator has been told to exit, or has failed.
  bool is_over() const { return exiting_ || failure_; }
  const std::optional<Error>& failure() const { return failure_; }
  void fail(const Error& error) { failure_ = error; }

  // Once is_over(), announce_end() tells the ranks and the other aggregators of the failure, if there is one.
  // Then call only receive() and answer_stop_requests(), which answers the observers that sent Stop, until
  // settled() says that every message has been acknowledged.
  void announce_end();
  void answer_stop_requests();
  bool settled() const { return connections_.settled(); }
  bool awaits_child() const { return tree_.absent_child().has_value(); }  // one that has not connected yet

  bool has_link(const std::string& identity) const { return connections_.has_link(identity); }
  std::uint64_t block_bytes() const;  // of all jobs, here or in the staging of their ranks

  // Adds the number of connections, the memory that blocks take, and the state of each job.
  void fill_in(AggregatorStatus& status) const;

 private:
  struct JobEntry {
    JobEntry(proto::JobId id, const wire::Admit& admission, const Parts& parts, std::size_t children,
             proto::Instant now)
        : job(id, admission, proto::is_local(id) ? 0 : parts.index, parts.arena),
          accesses(admission.job_limits().reserved_bytes() / 5 /
                   std::min(parts.aggregators, parts.fan_out + 1)),
          child_progress(proto::is_local(id) ? 0 : children),
          last_moved(now) {}

    Job job;
    AccessQueue accesses;
    std::map<std::uint32_t, std::uint64_t> connections;  // connection numbers, by rank
    std::vector<proto::Progress> child_progress;         // the last that each child reported
    proto::Progress reported;                            // the last that was sent to the parent
    proto::Position ready;                               // progress().ready at the last poll()
    proto::Instant last_moved;  // when the job last advanced, or last waited for no rank
    bool stall_logged = false;
  };

  void received(const Connection& from, proto::Message message) override;
  void delivered(const Connection& to, proto::JobId job) override;
  void left(const Connection& from, const wire::Goodbye& goodbye) override;
  void lost(const Connection& connection, const std::string& how) override;

  void from_observer(const Connection& from, proto::Message message);
  void from_rank(const Connection& from, proto::Message message);
  void register_rank(const proto::Message& message);
  void to_sequencer(proto::Message message);  // that of the message's job
  void to_first_aggregator(proto::Message message);
  AccessQueue* queue_for(proto::JobId id, std::uint32_t rank, std::uint32_t home);
  void pass_up(proto::Message message);
  void from_child(std::size_t child, proto::Message message);
  void take_order(proto::Message message);
  void take_job_order(JobEntry& entry, proto::Message message);
  void report_progress(proto::JobId id, JobEntry& entry);
  void watch_memory();
  bool act_once();
  void act_for(JobEntry& entry);
  void report_storage_progress();
  void watch_storage();
  std::optional<std::string> stall_of(proto::JobId id, const JobEntry& entry) const;

  // In aggregator_local.cpp.
  void note_failed_close(proto::ModelId model, const Error& failure);
  void take_local_news(const proto::Message& message);
  bool act_for_local_jobs();

  Parts parts_;
  proto::Instant now_;
  proto::Instant started_ = now_;
  StorageWatchdog watchdog_;
  proto::Instant standstill_logged_;  // the start of the storage stall that was last warned of
  bool excess_logged_ = false;
  ConnectionTable connections_;
  AggregatorTree tree_;
  std::map<proto::JobId, JobEntry> jobs_;
  proto::JobId last_admitted_{};  // of the shared jobs
  // From ranks that have heard of their job's admission before this aggregator has. Without credit they send
  // no values.
  std::map<proto::JobId, std::vector<std::pair<Connection, proto::Message>>> early_;
  PendingCloses closes_{parts_.close_counts};
  LocalJobs local_jobs_{parts_.settings, parts_.index, now_};
  LocalReports local_reports_{tree_.children()};
  std::optional<Sequencer> sequencer_;          // on aggregator 0
  std::vector<std::uint64_t> stop_requesters_;  // connections that wait to hear how the server ends
  std::optional<Error> failure_;
  bool exiting_ = false;
};

}  // namespace millrace::server
