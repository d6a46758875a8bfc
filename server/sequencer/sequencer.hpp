// The sequencer runs on aggregator 0. It admits ranks to jobs, hands out credit, and puts the steps of all
// jobs in the one order that every aggregator follows. Each aggregator has another for its local jobs. It has
// no socket, MPI call or clock.
#pragma once

#include "server/sequencer/budget.hpp"
#include "server/sequencer/close_order.hpp"
#include "server/sequencer/schedule.hpp"
#include "server/system/settings.hpp"

namespace millrace::server {

class Sequencer {
 public:
  Sequencer(Settings settings, std::uint32_t aggregators, proto::Instant now, proto::JobId before_first = {});

  void on(proto::Message message, proto::Instant now);

  // Returns the orders that follow from the messages so far and from the time. An order without a home is for
  // all aggregators.
  std::vector<proto::Message> take_orders(proto::Instant now);

  // No step reaches that call of the job, until this is called again.
  void hold_from(proto::JobId job, std::uint64_t call) { close_order_.hold_from(job, call); }

  // For a close that another sequencer has ordered.
  void note_failed_close(proto::ModelId model, const Error& failure) {
    failed_closes_.emplace(model, failure);
  }

  // The first rank that has not connected, if there is one.
  std::optional<std::uint32_t> first_absent_rank(proto::JobId job) const;

 private:
  // A job whose ranks are still connecting. The record is kept after the job fails or is refused, so that
  // ranks that connect later are told why.
  struct JoiningJob {
    proto::JobId job{};
    wire::JobLimits job_limits;
    std::vector<bool> joined;
    std::uint32_t missing = 0;
    proto::Instant deadline;
    std::optional<Error> failure;
    std::uint64_t read_ahead_bytes = UINT64_MAX;  // the least of any rank
    std::uint32_t first_absent = 0;
  };

  // A rank that waits for another job to end, for at most the join timeout.
  struct QueuedJoin {
    std::uint32_t home;
    wire::Join join;
    proto::Instant deadline;
  };

  Error refusal_at_limit(const std::string& job) const;
  void stop(std::chrono::milliseconds grace, proto::Instant now);
  void on_local_news(proto::Message message);
  void on_job_message(proto::JobId job, wire::Body body, proto::Instant now);
  void join(std::uint32_t home, const wire::Join& join, proto::Instant now);
  bool admit(std::uint32_t home, const wire::Join& join, proto::Instant now);
  void refuse(std::uint32_t home, const wire::Join& join, const Error& reason);
  void fail(proto::JobId job, const Error& error);
  void fail_after_accepted_calls(proto::JobId job, const Error& error);
  void take_up_postponed_failures(proto::Instant now);
  void expire(proto::Instant now);
  void advance(proto::JobId job, Schedule& schedule);

  // These queue an order, and return it to be filled in.
  wire::Body& tell_all(proto::JobId job);
  wire::Registration& answer(std::uint32_t home, const wire::Join& join, proto::JobId job);

  Settings settings_;
  Budget budget_;
  std::map<proto::JobId, Schedule> schedules_;
  CloseOrder close_order_;
  std::map<proto::JobId, Error> postponed_failures_;
  std::map<std::string, JoiningJob> joining_;
  std::vector<QueuedJoin> queued_;
  std::vector<proto::Message> orders_;
  std::map<proto::ModelId, Error> failed_closes_;
  wire::LocalReport local_jobs_;
  proto::JobId last_admitted_;
  proto::Instant last_busy_;      // when there last was a job
  proto::Instant last_progress_;  // when some job last advanced, or was in a step
  std::optional<proto::Instant> stop_by_;
  bool exited_ = false;
};

}  // namespace millrace::server
