#include "server/sequencer/schedule.hpp"

#include <algorithm>

#include "proto/base/errors.hpp"
#include "server/jobs/access_queue.hpp"
#include "server/sequencer/access_merging.hpp"

namespace millrace::server {
namespace {

using namespace proto;

// A step this large is queued behind the running one, so that storage never idles. A smaller one waits and
// grows, since every step costs a few collectives.
constexpr std::uint64_t bytes_worth_queueing = 1U << 20;

// A step takes at most a third of the allowance: one step is written, one is queued, and one arrives.
constexpr std::uint64_t steps_per_allowance = 3;

// Ranks get their staging back when a step is over, so steps are kept short.
constexpr std::uint64_t most_step_bytes = 32U << 20;

std::uint64_t step_bytes(std::uint64_t allowance) {
  return std::min(allowance / steps_per_allowance, most_step_bytes);
}

}  // namespace

std::uint64_t Schedule::Load::most_with(const Grant& grant) const {
  Load more = *this;
  more.add(grant);
  return more.most();
}

void Schedule::on(const wire::Calls& calls) {
  for (const wire::Call& call : calls.calls()) {
    if (last_call_) {
      return;
    }
    Entry& entry = ungranted_.emplace_back();
    if (call.has_transfer()) {
      entry = {.uses = DecompositionId{call.transfer().decomposition()},
               .frees = std::nullopt,
               .width = size_of(stored_type(call.transfer())),
               .reading = call.transfer().has_read_as(),
               .records = records_in(call.transfer()),
               .owner = call.transfer().owner()};
    } else if (call.has_free_decomposition()) {
      entry.frees = DecompositionId{call.free_decomposition()};
    } else if (call.has_decompose()) {
      follows_decomposition_ = true;
    } else if (call.has_open() && follows_decomposition_) {
      follows_decomposition_ = false;
      step_ends_.push_back(granted_.call + ungranted_.size() - 1);
    } else if (call.has_leave()) {
      last_call_ = granted_.call + ungranted_.size() - 1;
    }
  }
}

void Schedule::on(wire::Access access) {
  const std::uint64_t after = access.after();
  accesses_.emplace(after, std::move(access));
}

void Schedule::on(const wire::RoundMemory& round_memory) {
  round_memory_[DecompositionId{round_memory.decomposition()}] = round_memory;
}

std::optional<std::uint64_t> Schedule::accept() {
  if (failure_ || closed_ || slowest_.acceptable <= accepted_) {
    return std::nullopt;
  }
  accepted_ = slowest_.acceptable;
  return accepted_;
}

bool Schedule::fail(const Error& error) {
  if (failure_ || closed_) {
    return false;
  }
  failure_ = error;
  return true;
}

std::optional<Position> Schedule::grant(std::uint64_t allowance) {
  const Position retired = slowest_.retired;
  for (; !grants_.empty() && grants_.front().position < retired; grants_.pop_front()) {
    held_.remove(grants_.front());
  }
  const Position before = granted_;
  while (!failure_ && !ungranted_.empty()) {
    const Entry& entry = ungranted_.front();
    std::uint32_t rounds = 1;
    if (entry.uses) {
      if (retired.call <= index_of(*entry.uses) && index_of(*entry.uses) < granted_.call) {
        break;  // some aggregator does not know the decomposition yet
      }
      const auto round_memory = round_memory_.find(*entry.uses);
      if (round_memory == round_memory_.end()) {
        proto::fail(ErrorCode::invalid, "call ", granted_.call, " uses a decomposition that does not exist");
      }
      if (entry.records > 1 && entry.records * entry.width * round_memory->second.writing() > allowance) {
        proto::fail(ErrorCode::invalid, "call ", granted_.call,
                    " reads more records at once than the job's memory holds");
      }
      rounds = round_memory->second.rounds();
      const std::uint64_t bytes =
          entry.records * entry.width *
          (entry.reading ? round_memory->second.reading() : round_memory->second.writing());
      const Grant next{.position = granted_,
                       .bytes = bytes,
                       .rounds = rounds,
                       .owner = round_memory->second.whole() ? std::optional(entry.owner) : std::nullopt};
      if (!grants_.empty() && held_.most_with(next) > allowance) {
        break;
      }
      grants_.push_back(next);
      held_.add(next);
    } else if (entry.frees) {
      if (retired.call <= index_of(*entry.frees) && index_of(*entry.frees) < granted_.call) {
        break;  // the decomposition's RoundMemory has not arrived yet
      }
      round_memory_.erase(*entry.frees);
    }
    granted_ = granted_.next(rounds);
    if (granted_.round == 0) {
      ungranted_.pop_front();
    }
  }
  return granted_ == before ? std::nullopt : std::optional(granted_);
}

// Returns the limit of the next step, and the bytes that the step takes. A write that fits the allowance is
// never cut between steps, so that its chunks reach storage whole.
std::pair<Position, std::uint64_t> Schedule::next_step_limit(Position ready, std::uint64_t allowance) const {
  Load load;
  for (auto grant = std::ranges::lower_bound(grants_, stepped_, {}, &Grant::position);
       grant != grants_.end() && grant->position < ready; ++grant) {
    const bool fits = grant->bytes <= allowance / grant->rounds;
    const bool first_round = grant->position.round == 0;
    const bool full = load.most() > 0 && load.most_with(*grant) > step_bytes(allowance);
    const bool unfinished = grant->position.call == ready.call && !failure_;
    if ((full && (first_round || !fits)) || (unfinished && first_round && fits)) {
      return {grant->position, load.most()};
    }
    load.add(*grant);
  }
  return {ready, load.most()};
}

// Takes the accesses of a step that ends at `limit`. Returns false if some must wait for the next step; the
// calls that follow those then wait too.
bool Schedule::take_accesses(std::vector<wire::Access>& accesses, Position& limit, std::uint64_t allowance) {
  std::uint64_t weight = 0;
  while (!accesses_.empty() && accesses_.begin()->first <= limit.call) {
    const auto next = accesses_.begin();
    weight += weight_of(next->second) + (next->second.at_home() ? next->second.bytes() : 0);
    if (weight > step_bytes(allowance) && !accesses.empty()) {
      limit = std::max(stepped_, Position{.call = next->first, .round = 0});
      return false;
    }
    accesses.push_back(std::move(accesses_.extract(next).mapped()));
  }
  return true;
}

std::optional<wire::Step> Schedule::step(std::uint64_t allowance, std::uint64_t unheld_calls) {
  const std::uint64_t running = steps_ - slowest_.steps;
  if (closed_ || running >= 2 || (failure_ && !slowest_.frozen)) {
    return std::nullopt;
  }
  while (!step_ends_.empty() && step_ends_.front() <= stepped_.call) {
    step_ends_.pop_front();
  }
  const std::uint64_t calls = step_ends_.empty() ? unheld_calls : std::min(unheld_calls, step_ends_.front());
  auto [limit, bytes] = next_step_limit(std::min(slowest_.ready, {.call = calls, .round = 0}), allowance);
  const bool has_large_access = !accesses_.empty() && accesses_.begin()->second.at_home();
  if (running > 0 && bytes < std::min(bytes_worth_queueing, step_bytes(allowance) / 2) && !has_large_access) {
    return std::nullopt;
  }
  wire::Step step;
  std::vector<wire::Access> accesses;
  const bool has_all_accesses = take_accesses(accesses, limit, allowance);
  if (last_call_ && limit.call > *last_call_) {
    closed_ = true;
    failure_.reset();  // every rank made its last call, and all has arrived
  } else if (failure_ && limit == slowest_.ready && has_all_accesses) {
    closed_ = true;
    set_error(step, failure_);
  } else if (limit == stepped_ && accesses.empty()) {
    return std::nullopt;
  }
  for (wire::Access& access : merge_accesses(std::move(accesses))) {
    *step.add_accesses() = std::move(access);
  }
  to_wire(limit, step.mutable_limit());
  stepped_ = limit;
  ++steps_;
  return step;
}

}  // namespace millrace::server
