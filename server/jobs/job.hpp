// One job on one aggregator: takes in its ranks' calls and pieces, reports how far its input is complete,
// and turns the sequencer's steps into work. It has no socket, MPI call or clock.
#pragma once

#include <map>

#include "server/jobs/call_log.hpp"
#include "server/jobs/slot.hpp"
#include "server/jobs/work.hpp"

namespace millrace::server {

struct ToRank {
  std::uint32_t rank;
  proto::Message message;
};
struct ToSequencer {
  proto::Message message;
};
struct ToAggregator {
  std::uint32_t aggregator;
  proto::Message message;
};
using Action = std::variant<ToRank, ToSequencer, ToAggregator, Work>;

class Job {
 public:
  Job(proto::JobId id, proto::Admit admission, std::uint32_t aggregator, proto::Arena& arena);

  // This aggregator is the rank's home.
  void seat(std::uint32_t rank, bool near);

  void from_sequencer(proto::Message message);

  // Whatever a rank sends, the worst that it can do is to fail its job.
  void from_rank(std::uint32_t rank, proto::Message message, std::shared_ptr<const Window> window);
  void delivered(const proto::Piece& reply);
  void lost(std::uint32_t rank, const std::string& how);
  void done(Done done);

  std::vector<Action> take_actions();

  const std::string& name() const { return admission_.name; }
  std::uint32_t size() const { return admission_.size; }
  const proto::Progress& progress() const { return progress_; }

  // "waiting for rank 17 in write of T, record 4", if a rank that reports here holds the others up.
  std::optional<std::string> stall() const;

 private:
  void fault(const Error& error);
  void confirm(std::uint32_t rank, std::uint64_t fingerprint);
  void from_own_rank(std::uint32_t rank, proto::Body body);
  void accept(Delivery delivery);
  void on_credit(proto::Position limit);
  void on_step(proto::Step step);
  Task next_task(proto::Position limit);
  Slot& slot_at(proto::Position position);
  void serve(std::map<proto::Position, Slot>::iterator slot);
  void warm_for(const Route& route);
  void advance();
  void pass_on_credit();
  void tell_ranks(const proto::Message& message);

  proto::JobId id_;
  proto::Admit admission_;
  std::uint32_t aggregator_;
  proto::Arena* arena_;

  std::map<std::uint32_t, std::uint64_t> calls_made_;  // by each rank whose home this is
  bool ranks_are_near_ = true;
  bool assembled_ = false;
  bool faulted_ = false;
  CallLog log_;
  std::map<std::uint64_t, std::vector<proto::Segment>> maps_;  // by call, until its step
  std::map<proto::DecompositionId, std::shared_ptr<const Route>> routes_;
  std::map<proto::Position, Slot> slots_;
  std::vector<Delivery> early_;  // their credit reached the rank before it reached this aggregator
  std::vector<std::byte> scratch_;

  proto::Position limit_;
  proto::Position stepped_;
  proto::Position executed_;
  proto::Progress progress_;
  proto::Progress reported_;
  bool credit_is_news_ = false;
  std::uint64_t executed_told_root_ = 0;
  std::uint64_t executed_told_all_ = 0;
  std::vector<Action> actions_;
};

}  // namespace millrace::server
