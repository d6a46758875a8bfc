// One aggregator's account of the background closes and syncs of all jobs, for the guards that wait for
// them. It has no socket, MPI call or clock.
#pragma once

#include <list>
#include <map>

#include "proto/net/close_counts.hpp"
#include "proto/wire/messages.hpp"
#include "server/jobs/close_log.hpp"

namespace millrace::server {

class PendingCloses {
 public:
  explicit PendingCloses(proto::CloseCounts& counts) : counts_(&counts) {}

  void admit(proto::JobId job, const wire::Join& join);
  void describe(proto::JobId job, const wire::Calls& calls);
  void accept(proto::JobId job, std::uint64_t calls) { jobs_.at(job).log.accept(calls); }
  void note_carried_out(proto::JobId job, std::uint64_t calls);
  void end(proto::JobId job);

  // These take the place of all the above for a local job, of this aggregator or another.
  void begin_local(proto::JobId job, const wire::LocalClose& close);
  void end_local(proto::JobId job, std::uint64_t calls);

  // For each job that has any, the calls up to its last accepted close.
  std::map<proto::JobId, std::uint64_t> accepted_of_shared_jobs(proto::ModelId model) const;
  bool has_any_before(proto::JobId job, std::uint64_t calls) const;

  // A model's first failure is kept for good, because its processes may outlive all its jobs. Returns whether
  // it is the first.
  bool note_failure(proto::ModelId model, const Error& failure);
  std::optional<Error> failure_of(proto::ModelId model) const;

  // Progress::acceptable, if this aggregator's ranks agree on that many calls.
  std::uint64_t acceptable(proto::JobId job, std::uint64_t agreed) const;

  // Whether the request concerns a close that the sequencer may have accepted, without this aggregator having
  // heard of that yet.
  bool is_in_doubt(const wire::AwaitCloses& request) const;

  // Only accepted closes are waited for. Any other may still need a call of the process that asks.
  void await(wire::AwaitCloses request);
  std::vector<wire::AwaitCloses> take_answers();

 private:
  struct JobCloses {
    std::string name;
    proto::ModelId model{};
    CloseLog log;

    CloseLog::Choice choice(const wire::AwaitCloses& request) const {
      return {.all = request.of_model() && proto::ModelId{request.model()} == model,
              .names = std::span(request.names().data(), request.names_size())};
    }
  };
  struct Waiter {
    wire::AwaitCloses request;
    std::map<proto::JobId, std::uint64_t> calls;  // that are to be carried out
  };

  void count(const CloseLog::Close& close, int change);

  proto::CloseCounts* counts_;
  std::map<proto::JobId, JobCloses> jobs_;
  std::map<proto::ModelId, Error> failures_;
  std::list<Waiter> waiters_;
};

}  // namespace millrace::server
