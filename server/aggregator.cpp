#include "server/aggregator.hpp"

#include <utility>

#include "proto/errors.hpp"
#include "server/telemetry/log.hpp"

namespace millrace::server {
namespace {

using namespace proto;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto parting_time = 1s;  // for the last messages to be acknowledged
constexpr auto head_start = 3s;

double seconds(std::chrono::milliseconds time) {
  return std::chrono::duration<double>(time).count();
}

}  // namespace

Aggregator::Aggregator(const Parts& parts)
    : parts_(parts), switchboard_(parts.listener.socket(), *this, parts.settings.timeout, now_) {
  const auto count = static_cast<std::uint32_t>(parts.contact.aggregators.size());
  if (parts.index == 0) {
    sequencer_.emplace(parts.settings, count, now_);
    peers_.resize(count);
    unsent_.resize(count);
    return;
  }
  const Address& own = parts.listener.address();
  uplink_.emplace(parts.context, parts.contact, 0, is_near(parts.contact.aggregators[0]),
                  parts.settings.timeout, now_);
  uplink_->send({.body = Hello{Hello::Role::aggregator, parts.index, own.machine, own.pid}});
  uplink_->flush();
}

void Aggregator::run() {
  try {
    while (!exiting_ && !doom_) {
      turn();
    }
  } catch (const std::exception& error) {
    doom_.emplace(ErrorCode::connection, reason_of(error));
  }
  see_off();
  if (doom_) {
    throw Error(*doom_);
  }
}

void Aggregator::turn() {
  std::array items{parts_.conveyor.doorbell().item(), parts_.listener.gate_item(),
                   zmq::pollitem_t{parts_.listener.socket().handle(), 0, ZMQ_POLLIN, 0},
                   uplink_ ? uplink_->item() : zmq::pollitem_t{}};
  const auto interval = tending_interval(parts_.settings.timeout);
  await(std::span(items).first(uplink_ ? 4 : 3), interval);
  now_ = Clock::now();
  if (items[0].revents != 0) {
    parts_.conveyor.doorbell().clear();
  }
  if (items[1].revents != 0) {
    parts_.listener.answer_gate();
  }
  for (Done& done : parts_.conveyor.take_done()) {
    members_.at(done.job).job.done(std::move(done));
  }
  if (uplink_ && items[3].revents != 0) {
    for (Message& message : uplink_->receive(now_).messages) {
      from_sequencer(std::move(message));
    }
  }
  if (items[2].revents != 0) {
    switchboard_.receive(now_);
  }
  if (parts_.stop_requested.exchange(false)) {
    to_sequencer({.body = Stop{parts_.settings.grace}});
  }
  if (now_ - tended_ >= interval && !exiting_) {
    tend();
  }
  while (act()) {
  }
  if (uplink_) {
    uplink_->flush();
  }
  switchboard_.flush();
}

void Aggregator::received(const Caller& caller, Message message) {
  const std::uint32_t rank = caller.hello.rank;
  if (caller.hello.role == Hello::Role::observer) {
    from_observer(caller, std::move(message));
  } else if (caller.hello.role != Hello::Role::aggregator) {
    from_rank(caller, std::move(message));
  } else if (!sequencer_ || rank == 0 || rank >= peers_.size() ||
             (peers_[rank] != 0 && peers_[rank] != caller.ticket)) {
    switchboard_.dismiss(caller.ticket);
  } else if (std::holds_alternative<Hello>(message.body)) {
    peers_[rank] = caller.ticket;
    for (Message& waiting : std::exchange(unsent_[rank], {})) {
      to_aggregator(rank, std::move(waiting));
    }
  } else {
    sequencer_->on(rank, std::move(message), now_);
  }
}

void Aggregator::from_observer(const Caller& caller, Message message) {
  if (std::holds_alternative<Stop>(message.body)) {
    stoppers_.push_back(caller.ticket);
    to_sequencer(std::move(message));
  } else if (std::holds_alternative<Status>(message.body)) {
    switchboard_.send(caller.ticket, {{}, Status{}, Bytes::of(to_json(status()))});
  }
}

void Aggregator::from_rank(const Caller& caller, Message message) {
  const bool greeting = std::holds_alternative<Hello>(message.body);
  if (caller.hello.role == Hello::Role::home && caller.job == JobId{}) {
    if (auto* join = std::get_if<Join>(&message.body)) {
      join->ticket = caller.ticket;
      to_sequencer(std::move(message));
    }
    return;
  }
  const auto member = members_.find(caller.job);
  if (member == members_.end() ||
      (greeting && !member->second.tickets.emplace(caller.hello.rank, caller.ticket).second)) {
    switchboard_.dismiss(caller.ticket);
  } else if (!greeting) {
    member->second.job.from_rank(caller.hello.rank, std::move(message), caller.window);
  }
}

void Aggregator::delivered(JobId job, const Piece& piece) {
  if (const auto member = members_.find(job); member != members_.end()) {
    member->second.job.delivered(piece);
  }
}

void Aggregator::left(const Caller& caller, const Goodbye& goodbye) {
  if (caller.hello.role == Hello::Role::home) {
    logbook_.left(caller.job, caller.hello.rank, goodbye.timesheet);
  }
}

void Aggregator::lost(const Caller& caller, const std::string& how) {
  if (caller.hello.role == Hello::Role::aggregator) {
    doom_.emplace(ErrorCode::connection,
                  concat("the server is gone: aggregator ", caller.hello.rank, " failed: ", how));
  } else if (const auto member = members_.find(caller.job); member != members_.end()) {
    member->second.job.lost(caller.hello.rank, how);
  }
}

void Aggregator::seat(Message message) {
  const Seat& place = std::get<Seat>(message.body);
  switchboard_.send(place.ticket, message);
  if (place.refusal) {
    switchboard_.dismiss(place.ticket);
    return;
  }
  Member& member = members_.at(message.job);
  Caller* caller = switchboard_.find(place.ticket);
  member.job.seat(place.rank, caller != nullptr && caller->window);
  member.tickets[place.rank] = place.ticket;
  if (caller == nullptr) {
    member.job.lost(place.rank, "it ended while connecting");
    return;
  }
  caller->job = message.job;
  caller->hello.rank = place.rank;
}

void Aggregator::from_sequencer(Message message) {
  const JobId id = message.job;
  if (const auto* admission = std::get_if<Admit>(&message.body)) {
    members_.emplace(id, Member{.job = Job(id, *admission, parts_.index, parts_.arena), .moving = now_});
    logbook_.admitted(id, *admission);
  } else if (std::holds_alternative<Seat>(message.body)) {
    seat(std::move(message));
  } else if (std::holds_alternative<Exit>(message.body)) {
    exiting_ = true;
  } else if (const auto* fault = std::get_if<Fault>(&message.body)) {
    doom_ = fault->error;
  } else if (const auto member = members_.find(id); member != members_.end()) {
    const bool ends = std::holds_alternative<End>(message.body);
    member->second.job.from_sequencer(std::move(message));
    // At once, so that the steps of all jobs reach the conveyor in the sequencer's order.
    act_for(member->second);
    if (ends) {
      for (const auto& [rank, ticket] : member->second.tickets) {
        switchboard_.dismiss(ticket);
      }
      logbook_.ended(id, member->second.job.progress().retired.call);
      members_.erase(member);
    }
  }
}

void Aggregator::to_sequencer(Message message) {
  if (sequencer_) {
    sequencer_->on(0, std::move(message), now_);
  } else if (uplink_) {
    uplink_->send(message);
  }
}

void Aggregator::to_aggregator(std::uint32_t aggregator, Message message) {
  if (aggregator == 0) {
    from_sequencer(std::move(message));
  } else if (peers_.at(aggregator) == 0) {
    unsent_[aggregator].push_back(std::move(message));
  } else {
    switchboard_.send(peers_[aggregator], message);
  }
}

bool Aggregator::act_for(Member& member) {
  std::vector<Action> actions = member.job.take_actions();
  for (Action& action : actions) {
    std::visit(Overloaded{[&](ToRank& to) { switchboard_.send(member.tickets[to.rank], to.message); },
                          [&](ToSequencer& to) { to_sequencer(std::move(to.message)); },
                          [&](ToAggregator& to) { to_aggregator(to.aggregator, std::move(to.message)); },
                          [&](Work& work) { parts_.conveyor.push(std::move(work)); }},
               action);
  }
  return !actions.empty();
}

// Returns whether there may be more to do.
bool Aggregator::act() {
  for (auto& [id, member] : members_) {
    act_for(member);
  }
  std::vector<Sequencer::Order> orders =
      sequencer_ ? sequencer_->take_orders(now_) : std::vector<Sequencer::Order>();
  for (Sequencer::Order& order : orders) {
    for (std::uint32_t aggregator = std::max(order.first, 1U); aggregator < order.end; ++aggregator) {
      to_aggregator(aggregator, order.message);
    }
    if (order.first == 0) {
      from_sequencer(std::move(order.message));
    }
  }
  return !orders.empty();
}

std::optional<std::string> Aggregator::stall_of(JobId id, const Member& member) const {
  const std::optional<std::uint32_t> absent = sequencer_ ? sequencer_->absentee(id) : std::nullopt;
  return absent ? concat("waiting for rank ", *absent, " to connect") : member.job.stall();
}

// A step that hangs holds all aggregators. The first gets a head start, for only it can tell the others why.
void Aggregator::watch_storage() {
  const Settings& settings = parts_.settings;
  const Instant began = parts_.conveyor.busy_since().value_or(now_);
  const auto notable = std::min(settings.timeout, settings.storage_timeout / 2);
  if (sequencer_ && now_ - began > notable && std::exchange(slow_step_logged_, began) != began) {
    log_warning(concat("waiting for storage: one step has lasted ", seconds(notable),
                       " s, and the server ends if it lasts ", seconds(settings.storage_timeout), " s"));
  }
  if (now_ - began > settings.storage_timeout + (sequencer_ ? 0s : head_start)) {
    doom_.emplace(ErrorCode::storage,
                  concat("storage hangs: aggregator ", parts_.index, " has been in one step for ",
                         seconds(settings.storage_timeout), " s, and the server ends"));
  }
}

void Aggregator::tend() {
  const Settings& settings = parts_.settings;
  tended_ = now_;
  switchboard_.tend(now_);
  logbook_.sample(now_, parts_.conveyor.status());
  if (uplink_) {
    uplink_->tend(now_, true);
  }
  for (std::uint32_t peer = 1; peer < peers_.size() && now_ - started_ > settings.timeout; ++peer) {
    if (peers_[peer] == 0) {
      fail(ErrorCode::connection, "the server is gone: aggregator ", peer, " could not reach aggregator 0");
    }
  }
  watch_storage();
  for (auto& [id, member] : members_) {
    const std::optional<std::string> stall = stall_of(id, member);
    if (std::exchange(member.ready, member.job.progress().ready) != member.job.progress().ready || !stall) {
      member.moving = now_;
      member.stall_logged = false;
    } else if (now_ - member.moving > settings.timeout && !std::exchange(member.stall_logged, true)) {
      log_warning(concat("job '", member.job.name(), "': ", *stall));
    }
  }
}

// Tells the ranks and the other aggregators why the server ends, if that is news, and lets them take it in.
void Aggregator::see_off() {
  if (doom_) {
    for (const auto& [id, member] : members_) {
      for (const auto& [rank, ticket] : member.tickets) {
        switchboard_.send(ticket, {id, End{doom_}});
        switchboard_.dismiss(ticket);
      }
    }
    for (const std::uint64_t peer : peers_) {
      switchboard_.send(peer, {.body = Fault{*doom_}});
    }
  }
  for (const std::uint64_t peer : peers_) {
    switchboard_.dismiss(peer);
  }
  if (uplink_) {
    uplink_->flush();
    uplink_->linger(parting_time);
  }
  parts_.listener.socket().set(zmq::sockopt::linger,
                               static_cast<int>(std::chrono::milliseconds(parting_time).count()));
  answer_stoppers();
  for (const Instant deadline = Clock::now() + parting_time;
       !switchboard_.settled() && Clock::now() < deadline;) {
    zmq::pollitem_t item{parts_.listener.socket().handle(), 0, ZMQ_POLLIN, 0};
    await({&item, 1}, 50ms);
    switchboard_.receive(Clock::now());
    answer_stoppers();
  }
}

void Aggregator::answer_stoppers() {
  for (const std::uint64_t ticket : std::exchange(stoppers_, {})) {
    switchboard_.send(ticket, {.body = doom_ ? Body(Fault{*doom_}) : Body(Exit{})});
  }
  switchboard_.flush();
}

AggregatorStatus Aggregator::status() const {
  using Seconds = std::chrono::duration<double>;
  const Instant now = Clock::now();
  AggregatorStatus status{parts_.conveyor.status()};
  status.aggregator = parts_.index;
  status.host = parts_.listener.address().host;
  status.pid = parts_.listener.address().pid;
  status.uptime_s = Seconds(now - started_).count();
  status.in_step_s = std::max(0.0, Seconds(now - parts_.conveyor.busy_since().value_or(now)).count());
  status.network_cpu_s = thread_cpu_s();
  status.peak_rss_bytes = peak_rss_bytes();
  status.memory_budget_bytes = parts_.settings.memory;
  status.memory_used_bytes = parts_.arena.used();
  status.open_files_limit = parts_.settings.storage.open_files;
  status.connections = switchboard_.connections();
  logbook_.fill_in(status, now);
  for (JobStatus& job : status.jobs) {
    if (const auto member = members_.find(JobId{job.id}); member != members_.end()) {
      job.calls = member->second.job.progress().retired.call;
      job.stall = stall_of(member->first, member->second).value_or("");
      const bool stuck = !job.stall.empty() && member->second.ready == member->second.job.progress().ready;
      job.stall_s = stuck ? Seconds(now - member->second.moving).count() : 0;
    }
  }
  return status;
}

}  // namespace millrace::server
