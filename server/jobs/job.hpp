// One job on one aggregator: takes in its ranks' calls and pieces, reports how far its input is complete,
// and turns the sequencer's steps into StepInputs. It has no socket, MPI call or clock.
#pragma once

#include <deque>
#include <map>

#include "server/jobs/block_table.hpp"
#include "server/steps/step_input.hpp"

namespace millrace::server {

struct ToRank {
  std::uint32_t rank;
  proto::Message message;
};
struct ToSequencer {
  proto::Message message;
};
struct ToHome {  // from aggregator 0
  proto::Message message;
};
using Action = std::variant<ToRank, ToSequencer, ToHome, StepInput>;

class Job {
 public:
  Job(proto::JobId id, wire::Admit admission, std::uint32_t aggregator, proto::Arena& arena);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  // Adds a rank whose home is this aggregator. `near` says that the rank shares its staging.
  void add_rank(std::uint32_t rank, bool near);

  void from_sequencer(proto::Message message);

  // A bad message from a rank fails the rank's job, and has no other effect.
  void from_rank(std::uint32_t rank, proto::Message message, std::shared_ptr<SharedStaging> staging);
  void delivered(std::uint32_t rank) { blocks_.delivered(rank); }
  void note_opened_for_writing(proto::FileId file);
  void note_failed_close(const Error& failure);
  void lost(std::uint32_t rank, const std::string& how);
  void finish_step(StepResult result);

  std::vector<Action> take_actions();

  const std::string& name() const { return admission_.job().name(); }
  proto::ModelId model() const { return proto::ModelId{admission_.job().model()}; }
  std::uint32_t size() const { return admission_.job().size(); }
  const proto::Progress& progress() const { return progress_; }
  std::uint64_t agreed() const { return agreed_; }  // calls that all ranks of this home have made alike
  std::uint64_t block_bytes() const { return blocks_.bytes(); }

  // "waiting for rank 17 in write of T, record 4", if a rank that reports here holds the others up.
  std::optional<std::string> stall() const;

 private:
  void fault(const Error& error);
  template <class Change>
  void fault_on_error(Change change);
  void confirm(std::uint32_t rank, std::uint64_t fingerprint);
  void from_own_rank(std::uint32_t rank, proto::Message message, std::shared_ptr<SharedStaging> staging);
  void on_step(wire::Step step);
  void warm_for(const Route& route);
  void on_access(std::uint32_t rank, wire::Access access, HeldValues values);
  HeldValues take_held(const wire::Access& access);
  void advance();
  void report_executed();
  void pass_on_credit();
  void tell_ranks(const proto::Message& message);

  // These queue a message, and return its body to be filled in.
  wire::Body& tell_rank(std::uint32_t rank);
  wire::Body& tell_sequencer();

  proto::JobId id_;
  wire::Admit admission_;
  std::uint32_t aggregator_;
  proto::Arena* arena_;

  std::map<std::uint32_t, std::uint64_t> calls_made_;  // by each rank whose home this is
  bool ranks_are_near_ = true;
  bool all_joined_ = false;
  bool faulted_ = false;
  CallLog log_;
  std::uint64_t agreed_ = 0;
  std::map<std::uint64_t, std::vector<proto::Segment>> maps_;        // by call, until its step
  std::map<std::uint64_t, std::vector<wire::PoolPart>> pool_parts_;  // likewise
  BlockTable blocks_;
  // Until their steps, by rank and kind: a step keeps the order of those, but may put a get after a put.
  std::multimap<std::pair<std::uint32_t, wire::Access::Kind>, HeldValues> held_;

  proto::Progress progress_;
  std::map<std::uint32_t, proto::Position> credit_wanted_;  // by rank
  std::deque<std::uint64_t> unreported_reads_;  // calls that are in steps, and that the ranks wait to hear of
  std::uint64_t executed_told_root_ = 0;
  std::uint64_t executed_told_all_ = 0;
  std::vector<Action> actions_;
};

}  // namespace millrace::server
