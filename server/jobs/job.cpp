#include "server/jobs/job.hpp"

#include <algorithm>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"

namespace millrace::server {

using namespace proto;

Job::Job(JobId id, wire::Admit admission, std::uint32_t aggregator, Arena& arena)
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
    to_wire(error, tell_sequencer().mutable_fault());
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

wire::Body& Job::tell_rank(std::uint32_t rank) {
  return std::get<ToRank>(actions_.emplace_back(ToRank{.rank = rank, .message = {.job = id_}})).message.body;
}

wire::Body& Job::tell_sequencer() {
  return std::get<ToSequencer>(actions_.emplace_back(ToSequencer{{.job = id_}})).message.body;
}

void Job::note_opened_for_writing(FileId file) {
  Message message{.job = id_};
  message.body.mutable_opened_for_writing()->set_file(index_of(file));
  message.body.mutable_opened_for_writing()->set_executed(blocks_.executed().call);
  tell_ranks(message);
}

void Job::note_failed_close(const Error& failure) {
  Message message{.job = id_};
  to_wire(failure, message.body.mutable_close_failed());
  tell_ranks(message);
}

void Job::from_sequencer(Message message) {
  wire::Body& body = message.body;
  if (body.has_calls()) {
    for (wire::Call& call : *body.mutable_calls()->mutable_calls()) {
      log_.describe(std::move(call));
    }
  } else if (body.has_credit()) {
    fault_on_error([&] { blocks_.grant(from_wire(body.credit())); });
  } else if (body.has_step()) {
    on_step(std::move(*body.mutable_step()));
  } else if (body.has_answer()) {
    actions_.emplace_back(ToRank{.rank = body.answer().rank(), .message = message});
  } else if (body.has_freeze()) {
    advance();
    progress_.frozen = true;
    blocks_.freeze();
  } else if (body.has_all_joined() || body.has_accepted() || body.has_end()) {
    all_joined_ = all_joined_ || body.has_all_joined();
    tell_ranks(message);
  } else {
    fail(ErrorCode::connection, "a message that is not for an aggregator");
  }
}

void Job::from_rank(std::uint32_t rank, Message message, std::shared_ptr<SharedStaging> staging) {
  if (message.body.has_parcel()) {
    fault_on_error([&] {
      blocks_.receive(rank, std::move(*message.body.mutable_parcel()), std::move(message.payload),
                      std::move(staging));
    });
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
  wire::Body& body = message.body;
  if (!calls_made_.contains(rank) || (rank == 0 ? body.has_fingerprints() : body.has_calls())) {
    fail(ErrorCode::connection, "a message that is not this rank's to send here");
  }
  if (body.has_calls()) {
    for (const wire::Call& call : body.calls().calls()) {
      confirm(rank, call.fingerprint());
    }
    tell_sequencer() = std::move(body);
  } else if (body.has_fingerprints()) {
    for (const std::uint64_t fingerprint : body.fingerprints().values()) {
      confirm(rank, fingerprint);
    }
  } else if (body.has_map_part()) {
    for (Segment& segment : from_wire(body.map_part().segments())) {
      segment.rank = rank;
      maps_[calls_made_.at(rank)].push_back(std::move(segment));
    }
  } else if (body.has_pool_part()) {
    pool_parts_[calls_made_.at(rank)].push_back(std::move(*body.mutable_pool_part()));
  } else if (body.has_access()) {
    on_access(rank, std::move(*body.mutable_access()),
              {.bytes = message.payload, .staging = std::move(staging)});
  } else if (body.has_credit_wanted()) {
    credit_wanted_[rank] = from_wire(body.credit_wanted());
  } else if (body.has_fault()) {
    fault(from_wire(body.fault()));
  } else if (!body.has_goodbye()) {
    fail(ErrorCode::connection, "a message that no rank sends");
  } else if (!body.goodbye().complete()) {
    lost(rank, "it left before all that it had written could be delivered");
  }
}

void Job::on_access(std::uint32_t rank, wire::Access access, HeldValues values) {
  if (!access.has_offset()) {
    values.staging.reset();
    access.set_bytes(access.at_home() ? values.bytes.view.size() : access.values().size());
  } else if (access.at_home() && values.staging) {
    values.room = {.begin = access.offset(), .end = access.offset() + access.bytes()};
    // This throws unless the room ends within the staging. Its pages are not needed before its step.
    values.staging->use({.begin = std::max(values.room.begin, values.room.end - 1), .end = values.room.end});
  } else {
    fail(ErrorCode::connection, "an access names staging that it cannot use");
  }
  if (access.at_home()) {
    held_.emplace(std::pair(rank, access.kind()), std::move(values));
  }
  access.set_rank(rank);
  access.set_home(aggregator_);
  access.set_after(calls_made_.at(rank));
  access.clear_merged();
  access.clear_parts();
  *tell_sequencer().mutable_access() = std::move(access);
}

HeldValues Job::take_held(const wire::Access& access) {
  HeldValues values = std::move(held_.extract(held_.lower_bound({access.rank(), access.kind()})).mapped());
  if (values.staging) {
    values.bytes.view = {values.staging->use(values.room), values.room.size()};
  }
  return values;
}

void Job::on_step(wire::Step step) {
  StepInput input{
      .job = id_,
      .name = name(),
      .model = model(),
      .job_limits = admission_.job_limits(),
      .ranks_are_near = ranks_are_near_,
      .limit = from_wire(step.limit()),
      .items = {},
      .abort = error_of(step),
      .failed_close = step.has_failed_close() ? std::optional(from_wire(step.failed_close())) : std::nullopt,
      .lenders = blocks_.lenders()};
  for (auto access = step.mutable_accesses()->begin();
       access != step.mutable_accesses()->end() || blocks_.stepped() < input.limit;) {
    const std::uint64_t number = blocks_.stepped().call;
    if (access != step.mutable_accesses()->end() && access->after() <= number) {
      if (access->at_home() && access->home() == aggregator_) {
        input.held.emplace(input.items.size(), take_held(*access));
      }
      input.items.emplace_back(std::move(*access++));
      continue;
    }
    StepCall step_call{
        .number = number, .call = log_[number], .segments = {}, .run = blocks_.step(input.limit)};
    auto map = maps_.extract(number);
    if (map) {
      step_call.segments = std::move(map.mapped());
    }
    if (auto parts = pool_parts_.extract(number)) {
      step_call.pool_parts = std::move(parts.mapped());
    }
    if (step_call.transfer().has_read_as() && step_call.run.is_last()) {
      unreported_reads_.push_back(number);
    }
    input.items.emplace_back(std::move(step_call));
  }
  actions_.emplace_back(std::move(input));
}

// Touches the arena's pages before blocks need them: at most what one job may hold, and not so many that the
// network thread stops answering for long. Ranks that share their staging, or send large pieces, need only
// the pages that were touched at start-up.
void Job::warm_for(const Route& route) {
  constexpr std::uint64_t most = 256U << 20;
  const std::uint64_t share = route.shares().elements() / route.shares().aggregators();
  if (!ranks_are_near_ && !route.round(0).has_own_payloads(sizeof(float))) {
    arena_->warm(
        {.begin = arena_->resident(),
         .end = std::min({Arena::bytes_to_warm(share),
                          admission_.job_limits().reserved_bytes() + arena_->capacity() / 2, most})});
  }
}

void Job::finish_step(StepResult result) {
  if (result.fault) {
    fault(*result.fault);
  }
  for (auto& [id, route] : result.routes) {
    if (route && aggregator_ == 0) {
      *tell_sequencer().mutable_round_memory() = route->round_memory(id);
    }
    if (route) {
      warm_for(*route);
      blocks_.add_route(id, std::move(route));
    } else {
      blocks_.remove_route(id);
    }
  }
  if (result.weights_bytes && aggregator_ == 0) {
    tell_sequencer().set_weight_bytes(*result.weights_bytes);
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
  const auto unfinished = std::ranges::lower_bound(unreported_reads_, executed);
  if (unfinished != unreported_reads_.begin() ||
      executed - executed_told_all_ >= limits::calls_before_credit / 2) {
    unreported_reads_.erase(unreported_reads_.begin(), unfinished);
    for (const auto& [rank, calls] : calls_made_) {
      tell_rank(rank).set_executed(executed);
    }
    executed_told_all_ = executed;
  } else if (executed != executed_told_root_ && calls_made_.contains(0)) {
    tell_rank(0).set_executed(executed);
  }
  executed_told_root_ = executed;
}

void Job::pass_on_credit() {
  std::erase_if(credit_wanted_, [&](const auto& wanted) {
    const bool covered = wanted.second < blocks_.granted();
    if (covered) {
      to_wire(blocks_.granted(), tell_rank(wanted.first).mutable_credit());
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
  // The ranks of a ParallelIO model leave a job that it no longer uses at different times.
  const bool is_given_up =
      enum_of<Closing>(admission_.job().closing()) != Closing::by_call && log_.has_leaver(call);
  if (!all_joined_ || progress_.frozen || is_given_up) {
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
  return rank ? std::optional(concat("waiting for rank ", *rank, " in ", describe(*log_[call])))
              : std::nullopt;
}

}  // namespace millrace::server
