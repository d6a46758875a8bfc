#include "server/jobs/job.hpp"

#include <algorithm>
#include <utility>

#include "proto/errors.hpp"
#include "proto/limits.hpp"

namespace millrace::server {

using namespace proto;

Job::Job(JobId id, Admit admission, std::uint32_t aggregator, Arena& arena)
    : id_(id), admission_(std::move(admission)), aggregator_(aggregator), arena_(&arena) {}

void Job::seat(std::uint32_t rank, bool near) {
  calls_made_[rank] = 0;
  ranks_are_near_ = ranks_are_near_ && near;
}

void Job::fault(const Error& error) {
  if (!std::exchange(faulted_, true)) {
    actions_.emplace_back(ToSequencer{{id_, Fault{error}}});
  }
}

void Job::lost(std::uint32_t rank, const std::string& how) {
  fault({ErrorCode::connection, concat("rank ", rank, " of job '", name(), "' is gone: ", how)});
}

void Job::tell_ranks(const Message& message) {
  for (const auto& [rank, calls] : calls_made_) {
    actions_.emplace_back(ToRank{rank, message});
  }
}

void Job::from_sequencer(Message message) {
  std::visit(
      Overloaded{[&](Assembled&) { assembled_ = true; },
                 [&](Calls& calls) {
                   for (Call& call : calls.calls) {
                     log_.describe(std::move(call));
                   }
                 },
                 [&](Credit& credit) { on_credit(credit.limit); },
                 [&](Step& step) { on_step(std::move(step)); },
                 [&](Answer& answer) {
                   actions_.emplace_back(ToRank{answer.rank, message});
                 },
                 [&](Freeze&) {
                   advance();
                   progress_.frozen = true;
                 },
                 [&](End&) { tell_ranks(message); },
                 [](auto&) { fail(ErrorCode::connection, "a message that is not for an aggregator"); }},
      message.body);
}

void Job::from_rank(std::uint32_t rank, Message message, std::shared_ptr<const Window> window) {
  try {
    if (const auto* piece = std::get_if<Piece>(&message.body)) {
      accept({rank, *piece, std::move(message.payload), std::move(window)});
    } else if (!progress_.frozen) {
      from_own_rank(rank, std::move(message.body));
    }
  } catch (const Error& error) {
    fault(within(concat("rank ", rank, " broke the protocol"), error));
  }
}

void Job::confirm(std::uint32_t rank, std::uint64_t fingerprint) {
  log_.confirm(rank, calls_made_.at(rank), fingerprint);
  ++calls_made_.at(rank);
}

void Job::from_own_rank(std::uint32_t rank, Body body) {
  if (!calls_made_.contains(rank) || (std::holds_alternative<Calls>(body) && rank != 0) ||
      (std::holds_alternative<Fingerprints>(body) && rank == 0)) {
    fail(ErrorCode::connection, "a message that is not this rank's to send here");
  }
  std::visit(Overloaded{[&](Calls& calls) {
                          for (const Call& call : calls.calls) {
                            confirm(rank, call.fingerprint);
                          }
                          actions_.emplace_back(ToSequencer{{id_, std::move(calls)}});
                        },
                        [&](Fingerprints& prints) {
                          for (const std::uint64_t fingerprint : prints.values) {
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
                          access.rank = rank;
                          access.home = aggregator_;
                          access.after = calls_made_.at(rank);
                          actions_.emplace_back(ToSequencer{{id_, std::move(access)}});
                        },
                        [&](Goodbye& goodbye) {
                          if (!goodbye.complete) {
                            lost(rank, "it left before all that it had written could be delivered");
                          }
                        },
                        [](auto&) { fail(ErrorCode::connection, "a message that no rank sends"); }},
             body);
}

Slot& Job::slot_at(Position position) {
  if (const auto found = slots_.find(position); found != slots_.end()) {
    return found->second;
  }
  const std::shared_ptr<const Call>& call = log_[position.call];
  const auto* transfer = std::get_if<Transfer>(&call->request);
  const auto route = transfer != nullptr ? routes_.find(transfer->decomposition) : routes_.end();
  if (route == routes_.end() || position.round >= route->second->shares().rounds()) {
    fail(ErrorCode::connection, "call ", position.call, " has no round ", position.round);
  }
  return slots_.try_emplace(position, call, route->second, position.round, *arena_).first->second;
}

void Job::accept(Delivery delivery) {
  const Position position = delivery.piece.position;
  if (delivery.piece.staged_at && !delivery.window) {
    fail(ErrorCode::connection, "a piece lies in a staging buffer that was never shared");
  }
  if (progress_.frozen) {
    return;
  }
  if (position >= limit_) {
    delivery.detach();
    early_.push_back(std::move(delivery));
    return;
  }
  const auto found = slots_.find(position);
  if (found == slots_.end() && position < executed_) {
    fail(ErrorCode::connection, "a piece came after its call was carried out");
  }
  // A piece of some other call is dropped. The rank's home reports the disagreement.
  if (delivery.piece.fingerprint ==
      (found != slots_.end() ? found->second.fingerprint() : log_[position.call]->fingerprint)) {
    slot_at(position).accept(std::move(delivery), scratch_);
    serve(slots_.find(position));
  }
}

void Job::on_credit(Position limit) {
  for (std::uint64_t call = limit_.call; Position{call, 0} < limit && !credit_is_news_; ++call) {
    credit_is_news_ = std::holds_alternative<Transfer>(log_[call]->request);
  }
  limit_ = limit;
  for (Delivery& early : std::exchange(early_, {})) {
    from_rank(early.rank, {id_, early.piece, std::move(early.payload)}, std::move(early.window));
  }
}

void Job::serve(std::map<Position, Slot>::iterator slot) {
  try {
    for (Delivery& reply : slot->second.take_replies(scratch_)) {
      actions_.emplace_back(ToRank{reply.rank, {id_, reply.piece, std::move(reply.payload)}});
    }
  } catch (const Error& error) {
    fault(error);
  }
  if (slot->second.served()) {
    slots_.erase(slot);
  }
}

void Job::delivered(const Piece& reply) {
  if (const auto slot = slots_.find(reply.position);
      slot != slots_.end() && reply.bytes > 0 && !reply.staged_at) {
    slot->second.delivered();
    serve(slot);
  }
}

Task Job::next_task(Position limit) {
  Task task{stepped_.call, log_[stepped_.call]};
  if (auto map = maps_.extract(task.number)) {
    task.segments = std::move(map.mapped());
  }
  if (!std::holds_alternative<Transfer>(task.call->request)) {
    ++stepped_.call;
    return task;
  }
  task.passage = {slots_.at(stepped_).route(), stepped_.round};
  for (; stepped_.call == task.number && stepped_ < limit;
       stepped_ = stepped_.next(task.passage.route->shares().rounds())) {
    task.passage.slots.push_back(slots_.at(stepped_).buffer());
  }
  return task;
}

void Job::on_step(Step step) {
  Work work{id_, name(), admission_.terms, ranks_are_near_, step.limit, {}, std::move(step.abort)};
  for (auto access = step.accesses.begin(); access != step.accesses.end() || stepped_ < step.limit;) {
    if (access != step.accesses.end() && access->after <= stepped_.call) {
      work.items.emplace_back(std::move(*access++));
    } else {
      work.items.emplace_back(next_task(step.limit));
    }
  }
  actions_.emplace_back(std::move(work));
}

// Up to what one job may hold, and no more than the network thread can touch without being missed.
void Job::warm_for(const Route& route) {
  constexpr std::uint64_t most = 256U << 20;
  arena_->warm(std::min({Arena::bytes_to_warm(route.shares().share(aggregator_).size()),
                         admission_.terms.share + arena_->capacity() / 2, most}));
}

void Job::done(Done done) {
  if (done.fault) {
    fault(*done.fault);
  }
  for (auto& [id, route] : done.routes) {
    if (route && aggregator_ == 0) {
      actions_.emplace_back(ToSequencer{{id_, route->footprint(id)}});
    }
    if (route) {
      warm_for(*route);
      routes_[id] = std::move(route);
    } else {
      routes_.erase(id);
    }
  }
  for (auto slot = slots_.lower_bound(executed_); slot != slots_.end() && slot->first < done.limit;) {
    const auto stepped = slot++;
    if (stepped->second.reading()) {
      stepped->second.load(std::ranges::count(done.failed_reads, stepped->first.call) == 0);
      serve(stepped);
    } else {
      slots_.erase(stepped);
    }
  }
  for (const Message& outcome : done.outcomes) {
    tell_ranks(outcome);
  }
  for (auto& [home, answer] : done.answers) {
    actions_.emplace_back(ToAggregator{home, std::move(answer)});
  }
  executed_ = done.limit;
  log_.forget_before(executed_.call);
  ++progress_.steps;
}

void Job::advance() {
  const std::uint64_t agreed = assembled_ && !progress_.frozen ? log_.agreed(calls_made_.size()) : 0;
  Position& ready = progress_.ready;
  while (ready < limit_ && ready.call < agreed) {
    if (!std::holds_alternative<Transfer>(log_[ready.call]->request)) {
      ++ready.call;
      continue;
    }
    // A read waits for no request: a rank with little staging asks only as it is answered.
    const Slot& slot = slot_at(ready);
    if (!slot.reading() && !slot.complete()) {
      return;
    }
    ready = ready.next(slot.route()->shares().rounds());
  }
}

// Every message wakes a thread in the model, so ranks hear only what they can use.
void Job::pass_on_credit() {
  const Message credit{id_, Credit{limit_, executed_.call}};
  if (std::exchange(credit_is_news_, false) ||
      executed_.call - executed_told_all_ >= limits::calls_ahead / 4) {
    tell_ranks(credit);
    executed_told_all_ = executed_.call;
  } else if (executed_.call != executed_told_root_ && calls_made_.contains(0)) {
    actions_.emplace_back(ToRank{0, credit});
  }
  executed_told_root_ = executed_.call;
}

std::vector<Action> Job::take_actions() {
  // Calls run ahead of their data. What the ranks agreed on before they parted is stored first.
  if (const std::optional<Error> disagreement = log_.disagreement()) {
    fault(*disagreement);
  }
  advance();
  progress_.retired = slots_.empty() ? executed_ : std::min(executed_, slots_.begin()->first);
  if (progress_ != reported_) {
    reported_ = progress_;
    actions_.emplace_back(ToSequencer{{id_, progress_}});
  }
  pass_on_credit();
  return std::exchange(actions_, {});
}

std::optional<std::string> Job::stall() const {
  const std::uint64_t call = progress_.ready.call;
  if (!assembled_ || progress_.frozen) {
    return std::nullopt;
  }
  const auto behind = [&](const auto& rank) { return rank.second <= call; };
  const auto laggard = std::ranges::find_if(calls_made_, behind);
  if (call >= log_.described()) {
    const bool idle = std::ranges::all_of(calls_made_, behind);
    return idle ? std::nullopt : std::optional(concat("waiting for rank 0 in collective call ", call));
  }
  const auto slot = slots_.find(progress_.ready);
  const std::optional<std::uint32_t> rank = laggard != calls_made_.end() ? laggard->first
                                            : slot != slots_.end()       ? slot->second.awaited_rank()
                                                                         : std::nullopt;
  return rank ? std::optional(concat("waiting for rank ", *rank, " in ", describe(log_[call]->request)))
              : std::nullopt;
}

}  // namespace millrace::server
