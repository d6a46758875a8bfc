// The sequencer's view of one job: how far its ranks may send, and how far the aggregators may go.
#pragma once

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "proto/model/shares.hpp"
#include "proto/wire/messages.hpp"

namespace millrace::server {

// Four positions in the job's calls advance, each no further than the next. Before `retired` all memory is
// free again, before `stepped` steps have been ordered, before `ready` all input has arrived, and before
// `granted` the ranks have credit. The job holds memory from `retired` to `granted`.
class Schedule {
 public:
  void on(const wire::Calls& calls);
  void on(wire::Access access);
  void on(const wire::RoundMemory& round_memory);
  void on(const proto::Progress& slowest) { slowest_ = slowest; }

  // Returns the number of calls that are accepted, if a further background close or sync can be.
  std::optional<std::uint64_t> accept();

  // Whether some accepted call still needs credit, or has input that the aggregators have not taken yet.
  bool owes_accepted_calls() const { return slowest_.ready.call < accepted_ && !failure_; }

  // Records the failure. Returns false if the job has failed already, or has taken its last step.
  bool fail(const Error& error);

  // Returns new credit, if any, that keeps held() within `allowance`. If nothing is held, one round is
  // granted whatever its size. Throws if a call names an unknown decomposition.
  std::optional<proto::Position> grant(std::uint64_t allowance);

  // The next step, if there is one that every aggregator holds the input for. It stays within the first
  // `unheld_calls` calls.
  std::optional<wire::Step> step(std::uint64_t allowance, std::uint64_t unheld_calls);

  std::uint64_t held() const { return held_.most(); }
  bool ending() const { return last_call_ || failure_; }
  bool in_step() const { return slowest_.steps != steps_; }
  bool over() const { return closed_ && slowest_.steps == steps_; }
  const std::optional<Error>& failure() const { return failure_; }

 private:
  struct Entry {
    std::optional<proto::DecompositionId> uses;
    std::optional<proto::DecompositionId> frees;
    std::uint64_t width = 0;
    bool reading = false;
    std::uint64_t records = 1;
    std::uint32_t owner = 0;
  };
  struct Grant {
    proto::Position position;
    std::uint64_t bytes = 0;
    std::uint32_t rounds = 1;
    std::optional<std::uint32_t> owner;  // of a whole record; without one, every aggregator holds the bytes
  };

  // The bytes that some grants take on the aggregators.
  class Load {
   public:
    void add(const Grant& grant) { part_for(grant) += grant.bytes; }
    void remove(const Grant& grant) { part_for(grant) -= grant.bytes; }
    std::uint64_t most() const { return everywhere_ + std::ranges::max(by_owner_); }
    std::uint64_t most_with(const Grant& grant) const;

   private:
    std::uint64_t& part_for(const Grant& grant) {
      return grant.owner ? by_owner_.at(*grant.owner % by_owner_.size()) : everywhere_;
    }

    std::uint64_t everywhere_ = 0;
    std::array<std::uint64_t, proto::owners_of_whole_records(UINT32_MAX)> by_owner_{};
  };

  bool take_accesses(std::vector<wire::Access>& accesses, proto::Position& limit, std::uint64_t allowance);
  std::pair<proto::Position, std::uint64_t> next_step_limit(proto::Position ready,
                                                            std::uint64_t allowance) const;

  proto::Progress slowest_;      // the least progress of any aggregator
  std::deque<Entry> ungranted_;  // from granted_.call on
  std::deque<Grant> grants_;     // the rounds that hold memory
  std::map<proto::DecompositionId, wire::RoundMemory> round_memory_;
  std::multimap<std::uint64_t, wire::Access> accesses_;  // by the calls that they follow

  // The ranks can send no values until a decomposition's step is over, so that step opens no file after it.
  bool follows_decomposition_ = false;
  std::deque<std::uint64_t> step_ends_;  // calls

  proto::Position granted_;
  proto::Position stepped_;
  Load held_;
  std::uint64_t steps_ = 0;
  std::uint64_t accepted_ = 0;  // calls
  std::optional<std::uint64_t> last_call_;
  std::optional<Error> failure_;
  bool closed_ = false;
};

}  // namespace millrace::server
