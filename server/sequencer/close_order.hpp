// Keeps calls from overtaking the background closes and syncs that other jobs made before them.
#pragma once

#include <deque>
#include <map>

#include "proto/wire/messages.hpp"
#include "server/jobs/close_log.hpp"

namespace millrace::server {

// A call that writes is held behind the accepted closes of its model, and any Open behind those of its file's
// name. An accepted close needs nothing more from any rank, and is itself held only behind earlier ones. So
// every hold ends.
class CloseOrder {
 public:
  void admit(proto::JobId job, proto::ModelId model) { jobs_[job] = {.model = model}; }
  void describe(proto::JobId job, const wire::Calls& calls);
  void accept(proto::JobId job, std::uint64_t calls) { jobs_.at(job).log.accept(calls); }
  void note_stepped(proto::JobId job, std::uint64_t calls) { jobs_.at(job).log.forget_before(calls); }
  void end(proto::JobId job) { jobs_.erase(job); }

  // Another sequencer orders the steps of a local job, so its closes hold others until they are carried out.
  void begin_local(proto::JobId job, const wire::LocalClose& close);
  void end_local(proto::JobId job, std::uint64_t calls);

  void hold_from(proto::JobId job, std::uint64_t call) { jobs_.at(job).first_held = call; }
  proto::ModelId model_of(proto::JobId job) const { return jobs_.at(job).model; }

  // The number of the job's calls that may be in steps now.
  std::uint64_t unheld_calls(proto::JobId job);

 private:
  struct Hold {
    std::uint64_t call;  // the first that is held
    proto::JobId by;
    std::uint64_t until;  // that job has this many calls in steps
  };
  struct JobOrder {
    proto::ModelId model{};
    CloseLog log;
    std::uint64_t first_held = UINT64_MAX;  // for a reason that is not known here
    std::deque<Hold> holds;
    std::map<proto::JobId, std::uint64_t> latest_holds;  // their `until`
  };

  void hold_next_call(proto::JobId job, bool behind_model, const std::vector<proto::NameHash>& names);

  std::map<proto::JobId, JobOrder> jobs_;
};

}  // namespace millrace::server
