// The sequencer's view of one job: how far its ranks may send, and how far the aggregators may go.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "proto/wire/messages.hpp"

namespace millrace::server {

// Four positions in the job's calls advance, each no further than the next. Before `retired` all memory is
// free again, before `stepped` steps have been ordered, before `ready` all input has arrived, and before
// `granted` the ranks have credit. The job holds memory from `retired` to `granted`.
class Schedule {
 public:
  void on(const proto::Calls& calls);
  void on(proto::Access access);
  void on(const proto::RoundMemory& round_memory);
  void on(const proto::Progress& slowest) { slowest_ = slowest; }

  // Ends the pause. Returns false if the job is ending.
  bool resume();

  // Ends a paused job, once the calls before its pause are carried out.
  void end_if_paused();

  // Records the failure. Returns false if the job has failed already, or has taken its last step.
  bool fail(const Error& error);

  // Returns new credit, if any, that keeps held() within `allowance`. If nothing is held, one round is
  // granted whatever its size. Throws if a call names an unknown decomposition.
  std::optional<proto::Credit> grant(std::uint64_t allowance);

  // The next step, if there is one that every aggregator holds the input for.
  std::optional<proto::Step> step(std::uint64_t allowance);

  std::uint64_t held() const { return held_; }
  bool ending() const { return last_call_ || failure_; }
  bool paused() const { return pause_call_ && !ending(); }
  bool idle() const { return paused() && slowest_.retired.call > pause_call_; }  // every call is done
  bool over() const { return closed_ && slowest_.steps == steps_; }
  const std::optional<Error>& failure() const { return failure_; }

 private:
  struct Entry {
    std::optional<proto::DecompositionId> uses;
    std::optional<proto::DecompositionId> frees;
    std::uint64_t width = 0;
    bool reading = false;
    std::uint64_t records = 1;
  };
  struct Grant {
    proto::Position position;
    std::uint64_t bytes = 0;
    std::uint32_t rounds = 1;
  };

  bool take_accesses(proto::Step& step, std::uint64_t allowance);
  std::pair<proto::Position, std::uint64_t> next_step_limit(proto::Position ready,
                                                            std::uint64_t allowance) const;

  proto::Progress slowest_;      // the least progress of any aggregator
  std::deque<Entry> ungranted_;  // from granted_.call on
  std::deque<Grant> grants_;     // the rounds that hold memory
  std::map<proto::DecompositionId, proto::RoundMemory> round_memory_;
  std::multimap<std::uint64_t, proto::Access> accesses_;  // by the calls that they follow
  proto::Position granted_;
  proto::Position stepped_;
  std::uint64_t held_ = 0;
  std::uint64_t steps_ = 0;
  std::optional<std::uint64_t> last_call_;
  std::optional<std::uint64_t> pause_call_;
  std::optional<Error> failure_;
  bool closed_ = false;
};

}  // namespace millrace::server
