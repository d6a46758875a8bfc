#include "server/jobs/job.hpp"

#include <algorithm>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"

namespace millrace::server {

using namespace proto;

Job::Job(JobId id, Admit admission, std::uint32_t aggregator, Arena& arena)
    : id_(id),
      admission_(std::move(admission)),
      aggregator_(aggregator),
      arena_(&arena),
      blocks_(aggregator, log_, arena) {}

void Job::add_rank(std::uint32_t rank, bool near) {
  calls_made_[rank] = 0;
  ranks_are_near_ = ranks_are_near_ && near;
}

void Job::fault(const Error& error) {
  if (!faulted_) {
    faulted_ = true;
    actions_.emplace_back(ToSequencer{{.job = id_, .body = Fault{error}}});
  }
}

template <class Change>
void Job::fault_on_error(Change change) {
  try {
    change();
  } catch (const Error& error) {
    fault(error);
  }
}

void Job::lost(std::uint32_t rank, const std::string& how) {
  fault({ErrorCode::connection, concat("rank ", rank, " of job '", name(), "' is gone: ", how)});
}

void Job::tell_ranks(const Message& message) {
  for (const auto& [rank, calls] : calls_made_) {
    actions_.emplace_back(ToRank{.rank = rank, .message = message});
  }
}

void Job::from_sequencer(Message message) {
  std::visit(
      Overloaded{
          [&](AllJoined&) {
            all_joined_ = true;
            tell_ranks(message);
          },
          [&](Calls& calls) {
            for (Call& call : calls.calls) {
              log_.describe(std::move(call));
            }
          },
          [&](Credit& credit) { fault_on_error([&] { blocks_.grant(credit.limit); }); },
          [&](Step& step) { on_step(std::move(step)); },
          [&](Answer& answer) { actions_.emplace_back(ToRank{.rank = answer.rank, .message = message}); },
          [&](Freeze&) {
            advance();
            progress_.frozen = true;
            blocks_.freeze();
          },
          [&](Accepted&) { tell_ranks(message); }, [&](End&) { tell_ranks(message); },
          [](auto&) { fail(ErrorCode::connection, "a message that is not for an aggregator"); }},
      message.body);
}

void Job::from_rank(std::uint32_t rank, Message message, std::shared_ptr<SharedStaging> staging) {
  if (auto* parcel = std::get_if<Parcel>(&message.body)) {
    fault_on_error(
        [&] { blocks_.receive(rank, std::move(*parcel), std::move(message.payload), std::move(staging)); });
    return;
  }
  try {
    if (!progress_.frozen) {
      from_own_rank(rank, std::move(message), std::move(staging));
    }
  } catch (const Error& error) {
    fault(within(concat("rank ", rank, " broke the protocol"), error));
  }
}

void Job::confirm(std::uint32_t rank, std::uint64_t fingerprint) {
  log_.confirm(rank, calls_made_.at(rank), fingerprint);
  ++calls_made_.at(rank);
}

void Job::from_own_rank(std::uint32_t rank, Message message, std::shared_ptr<SharedStaging> staging) {
  Body& body = message.body;
  if (!calls_made_.contains(rank) || (std::holds_alternative<Calls>(body) && rank != 0) ||
      (std::holds_alternative<Fingerprints>(body) && rank == 0)) {
    fail(ErrorCode::connection, "a message that is not this rank's to send here");
  }
  std::visit(Overloaded{[&](Calls& calls) {
                          for (const Call& call : calls.calls) {
                            confirm(rank, call.fingerprint);
                          }
                          actions_.emplace_back(ToSequencer{{.job = id_, .body = std::move(calls)}});
                        },
                        [&](Fingerprints& fingerprints) {
                          for (const std::uint64_t fingerprint : fingerprints.values) {
                            confirm(rank, fingerprint);
                          }
                        },
                        [&](MapPart& part) {
                          for (Segment& segment : part.segments) {
                            segment.rank = rank;
                            maps_[calls_made_.at(rank)].push_back(std::move(segment));
                          }
                        },
                        [&](Access& access) {
                          on_access(rank, std::move(access), {.bytes = message.payload, .staging = staging});
                        },
                        [&](CreditWanted& wanted) { credit_wanted_[rank] = wanted.position; },
                        [&](Goodbye& goodbye) {
                          if (!goodbye.complete) {
                            lost(rank, "it left before all that it had written could be delivered");
                          }
                        },
                        [](auto&) { fail(ErrorCode::connection, "a message that no rank sends"); }},
             body);
}

void Job::on_access(std::uint32_t rank, Access access, HeldValues values) {
  if (!access.offset) {
    values.staging.reset();
    access.bytes = access.at_home ? values.bytes.view.size() : access.values.size();
  } else if (access.at_home && values.staging) {
    values.room = {.begin = *access.offset, .end = *access.offset + access.bytes};
    // This throws unless the room ends within the staging. Its pages are not needed before its step.
    values.staging->use({.begin = std::max(values.room.begin, values.room.end - 1), .end = values.room.end});
  } else {
    fail(ErrorCode::connection, "an access names staging that it cannot use");
  }
  if (access.at_home) {
    held_.emplace(rank, std::move(values));
  }
  access.rank = rank;
  access.home = aggregator_;
  access.after = calls_made_.at(rank);
  access.merged = false;
  actions_.emplace_back(ToSequencer{{.job = id_, .body = std::move(access)}});
}

HeldValues Job::take_held(std::uint32_t rank) {
  HeldValues values = std::move(held_.extract(held_.lower_bound(rank)).mapped());
  if (values.staging) {
    values.bytes.view = {values.staging->use(values.room), values.room.size()};
  }
  return values;
}

void Job::on_step(Step step) {
  StepInput input{.job = id_,
                  .name = name(),
                  .model = admission_.model,
                  .job_limits = admission_.job_limits,
                  .ranks_are_near = ranks_are_near_,
                  .limit = step.limit,
                  .items = {},
                  .abort = std::move(step.abort),
                  .lenders = blocks_.lenders()};
  for (auto access = step.accesses.begin();
       access != step.accesses.end() || blocks_.stepped() < step.limit;) {
    const std::uint64_t number = blocks_.stepped().call;
    if (access != step.accesses.end() && access->after <= number) {
      if (access->at_home && access->home == aggregator_) {
        input.held.emplace(input.items.size(), take_held(access->rank));
      }
      input.items.emplace_back(std::move(*access++));
      continue;
    }
    StepCall step_call{
        .number = number, .call = log_[number], .segments = {}, .run = blocks_.step(step.limit)};
    auto map = maps_.extract(number);
    if (map) {
      step_call.segments = std::move(map.mapped());
    }
    const auto* transfer = std::get_if<Transfer>(&step_call.call->request);
    if (transfer != nullptr && transfer->read_as && step_call.run.is_last()) {
      unreported_reads_.push_back(number);
    }
    input.items.emplace_back(std::move(step_call));
  }
  actions_.emplace_back(std::move(input));
}

// Touches the arena's pages before blocks need them: at most what one job may hold, and not so many that the
// network thread stops answering for long. Ranks that share their staging need only the pages that were
// touched at start-up.
void Job::warm_for(const Route& route) {
  constexpr std::uint64_t most = 256U << 20;
  const std::uint64_t share = route.shares().elements() / route.shares().aggregators();
  if (!ranks_are_near_) {
    arena_->warm({.begin = arena_->resident(),
                  .end = std::min({Arena::bytes_to_warm(share),
                                   admission_.job_limits.reserved_bytes + arena_->capacity() / 2, most})});
  }
}

void Job::finish_step(StepResult result) {
  if (result.fault) {
    fault(*result.fault);
  }
  for (auto& [id, route] : result.routes) {
    if (route && aggregator_ == 0) {
      actions_.emplace_back(ToSequencer{{.job = id_, .body = route->round_memory(id)}});
    }
    if (route) {
      warm_for(*route);
      blocks_.add_route(id, std::move(route));
    } else {
      blocks_.remove_route(id);
    }
  }
  if (result.weights_bytes && aggregator_ == 0) {
    actions_.emplace_back(ToSequencer{{.job = id_, .body = WeightMemory{*result.weights_bytes}}});
  }
  fault_on_error([&] { blocks_.finish_step(result.limit, result.failed_reads); });
  for (const auto& [item, values] : result.held) {
    if (values.staging) {
      values.staging->done_with(values.room);
    }
  }
  for (const Message& outcome : result.outcomes) {
    tell_ranks(outcome);
  }
  for (auto& [home, answer] : result.answers) {
    answer.home = home;
    actions_.emplace_back(ToHome{std::move(answer)});
  }
  log_.forget_before(result.limit.call);
  ++progress_.steps;
}

void Job::advance() {
  const std::uint64_t agreed = all_joined_ && !progress_.frozen ? log_.agreed(calls_made_.size()) : 0;
  agreed_ = std::max(agreed_, agreed);
  Position& ready = progress_.ready;
  while (ready < blocks_.granted() && ready.call < agreed) {
    const std::optional<Position> next = blocks_.after_complete(ready);
    if (!next) {
      return;
    }
    ready = *next;
  }
}

// Every message wakes a thread in the model, so a rank is told only when it has a use for it: when a read has
// ended, and before its pieces would have to wait for credit. Rank 0 always has, for its window of calls.
void Job::report_executed() {
  const std::uint64_t executed = blocks_.executed().call;
  const Message message{.job = id_, .body = Executed{executed}};
  const auto unfinished = std::ranges::lower_bound(unreported_reads_, executed);
  if (unfinished != unreported_reads_.begin() ||
      executed - executed_told_all_ >= limits::calls_before_credit / 2) {
    unreported_reads_.erase(unreported_reads_.begin(), unfinished);
    tell_ranks(message);
    executed_told_all_ = executed;
  } else if (executed != executed_told_root_ && calls_made_.contains(0)) {
    actions_.emplace_back(ToRank{.rank = 0, .message = message});
  }
  executed_told_root_ = executed;
}

void Job::pass_on_credit() {
  std::erase_if(credit_wanted_, [&](const auto& wanted) {
    const bool covered = wanted.second < blocks_.granted();
    if (covered) {
      actions_.emplace_back(
          ToRank{.rank = wanted.first, .message = {.job = id_, .body = Credit{blocks_.granted()}}});
    }
    return covered;
  });
}

std::vector<Action> Job::take_actions() {
  // A disagreement fails the job only after all earlier calls are carried out, so that their data is stored.
  if (const std::optional<Error> disagreement = log_.disagreement()) {
    fault(*disagreement);
  }
  advance();
  for (auto& [rank, message] : blocks_.take_messages()) {
    message.job = id_;
    actions_.emplace_back(ToRank{.rank = rank, .message = std::move(message)});
  }
  progress_.retired = blocks_.retired();
  report_executed();
  pass_on_credit();
  return std::exchange(actions_, {});
}

std::optional<std::string> Job::stall() const {
  const std::uint64_t call = progress_.ready.call;
  if (!all_joined_ || progress_.frozen) {
    return std::nullopt;
  }
  const auto behind = [&](const auto& rank) { return rank.second <= call; };
  const auto late_rank = std::ranges::find_if(calls_made_, behind);
  if (call >= log_.described()) {
    const bool idle = std::ranges::all_of(calls_made_, behind);
    return idle ? std::nullopt : std::optional(concat("waiting for rank 0 in collective call ", call));
  }
  const std::optional<std::uint32_t> rank =
      late_rank != calls_made_.end() ? late_rank->first : blocks_.awaited_rank(progress_.ready);
  return rank ? std::optional(concat("waiting for rank ", *rank, " in ", describe(log_[call]->request)))
              : std::nullopt;
}

}  // namespace millrace::server
