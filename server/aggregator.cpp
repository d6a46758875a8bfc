#include "server/aggregator.hpp"

#include <utility>

#include "proto/errors.hpp"

namespace millrace::server {
namespace {

using namespace proto;
using namespace std::chrono_literals;

constexpr auto head_start = 3s;

double seconds(std::chrono::milliseconds time) {
  return std::chrono::duration<double>(time).count();
}

}  // namespace

Aggregator::Aggregator(const Parts& parts, Instant now)
    : parts_(parts), now_(now), connections_(parts.host, *this, parts.settings.timeout, now) {
  if (parts.index == 0) {
    sequencer_.emplace(parts.settings, parts.aggregators, now);
    peers_.resize(parts.aggregators);
    unsent_.resize(parts.aggregators);
  }
}

void Aggregator::receive(const std::string& identity, Packet packet) {
  connections_.receive(identity, std::move(packet), now_);
}

void Aggregator::finish_step(Done done) {
  for (const auto& [job, file] : done.rewritten) {
    if (const auto reader = members_.find(job); reader != members_.end()) {
      reader->second.job.note_rewritten(file);
    }
  }
  members_.at(done.job).job.done(std::move(done));
}

void Aggregator::act() {
  while (act_once()) {
  }
  connections_.flush();
}

void Aggregator::received(const Connection& from, Message message) {
  const std::uint32_t rank = from.hello.rank;
  if (from.hello.role == Hello::Role::observer) {
    from_observer(from, std::move(message));
  } else if (from.hello.role != Hello::Role::aggregator) {
    from_rank(from, std::move(message));
  } else if (!sequencer_ || rank == 0 || rank >= peers_.size() ||
             (peers_[rank] != 0 && peers_[rank] != from.number)) {
    connections_.dismiss(from.number);
  } else if (std::holds_alternative<Hello>(message.body)) {
    peers_[rank] = from.number;
    for (Message& waiting : std::exchange(unsent_[rank], {})) {
      to_aggregator(rank, std::move(waiting));
    }
  } else {
    sequencer_->on(rank, std::move(message), now_);
  }
}

void Aggregator::from_observer(const Connection& from, Message message) {
  if (std::holds_alternative<Stop>(message.body)) {
    stoppers_.push_back(from.number);
    to_sequencer(std::move(message));
  } else if (std::holds_alternative<Status>(message.body)) {
    connections_.send(from.number, {{}, Status{}, Bytes::of(parts_.host.status_json())});
  }
}

void Aggregator::from_rank(const Connection& from, Message message) {
  const bool greeting = std::holds_alternative<Hello>(message.body);
  if (from.hello.role == Hello::Role::home && from.job == JobId{}) {
    if (auto* join = std::get_if<Join>(&message.body)) {
      join->connection = from.number;
      to_sequencer(std::move(message));
    }
    return;
  }
  const auto member = members_.find(from.job);
  if (member == members_.end() ||
      (greeting && !member->second.connections.emplace(from.hello.rank, from.number).second)) {
    connections_.dismiss(from.number);
  } else if (!greeting) {
    member->second.job.from_rank(from.hello.rank, std::move(message), from.staging);
  }
}

void Aggregator::delivered(const Connection& to, JobId job) {
  if (const auto member = members_.find(job); member != members_.end()) {
    member->second.job.delivered(to.hello.rank);
  }
}

void Aggregator::left(const Connection& from, const Goodbye& goodbye) {
  if (from.hello.role == Hello::Role::home) {
    parts_.logbook.left(from.job, from.hello.rank, goodbye.timesheet);
  }
}

void Aggregator::lost(const Connection& connection, const std::string& how) {
  const Hello& hello = connection.hello;
  if (hello.role == Hello::Role::aggregator) {
    failure_.emplace(ErrorCode::connection,
                     concat("the server is gone: aggregator ", hello.rank, " failed: ", how));
  } else if (const auto member = members_.find(connection.job); member != members_.end()) {
    member->second.job.lost(hello.rank, how);
  }
}

void Aggregator::register_rank(const Message& message) {
  const Registration& place = std::get<Registration>(message.body);
  connections_.send(place.connection, message);
  if (place.refusal) {
    connections_.dismiss(place.connection);
    return;
  }
  Member& member = members_.at(message.job);
  Connection* connection = connections_.find(place.connection);
  member.job.add_rank(place.rank, connection != nullptr && connection->staging);
  member.connections[place.rank] = place.connection;
  if (connection == nullptr) {
    member.job.lost(place.rank, "it ended while connecting");
    return;
  }
  connection->job = message.job;
  connection->hello.rank = place.rank;
}

void Aggregator::from_sequencer(Message message) {
  const JobId id = message.job;
  if (const auto* admission = std::get_if<Admit>(&message.body)) {
    members_.try_emplace(id, id, *admission, parts_, now_);
    parts_.logbook.admitted(id, *admission);
  } else if (std::holds_alternative<Registration>(message.body)) {
    register_rank(message);
  } else if (std::holds_alternative<Exit>(message.body)) {
    exiting_ = true;
  } else if (const auto* fault = std::get_if<Fault>(&message.body)) {
    failure_ = fault->error;
  } else if (const auto member = members_.find(id); member != members_.end()) {
    const bool ends = std::holds_alternative<End>(message.body);
    member->second.job.from_sequencer(std::move(message));
    // At once, so that the steps of all jobs are queued in the sequencer's order.
    act_for(member->second);
    if (ends) {
      for (const auto& [rank, connection] : member->second.connections) {
        connections_.dismiss(connection);
      }
      parts_.logbook.ended(id, member->second.job.progress().retired.call);
      members_.erase(member);
    }
  }
}

void Aggregator::to_sequencer(Message message) {
  if (sequencer_) {
    sequencer_->on(0, std::move(message), now_);
  } else {
    parts_.host.send_to_first(message);
  }
}

void Aggregator::to_aggregator(std::uint32_t aggregator, Message message) {
  if (aggregator == 0) {
    from_sequencer(std::move(message));
  } else if (peers_.at(aggregator) == 0) {
    unsent_[aggregator].push_back(std::move(message));
  } else {
    connections_.send(peers_[aggregator], message);
  }
}

void Aggregator::act_for(Member& member) {
  for (Action& action : member.job.take_actions()) {
    std::visit(Overloaded{[&](ToRank& to) { connections_.send(member.connections[to.rank], to.message); },
                          [&](ToSequencer& to) { to_sequencer(std::move(to.message)); },
                          [&](ToAggregator& to) { to_aggregator(to.aggregator, std::move(to.message)); },
                          [&](Work& work) { parts_.host.queue_step(std::move(work)); }},
               action);
  }
}

// Returns whether there may be more to do.
bool Aggregator::act_once() {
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
  const Instant began = parts_.host.step_began().value_or(now_);
  const auto notable = std::min(settings.timeout, settings.storage_timeout / 2);
  if (sequencer_ && now_ - began > notable && std::exchange(slow_step_logged_, began) != began) {
    parts_.host.warn(concat("waiting for storage: one step has lasted ", seconds(notable),
                            " s, and the server ends if it lasts ", seconds(settings.storage_timeout), " s"));
  }
  if (now_ - began > settings.storage_timeout + (sequencer_ ? 0s : head_start)) {
    failure_.emplace(ErrorCode::storage,
                     concat("storage hangs: aggregator ", parts_.index, " has been in one step for ",
                            seconds(settings.storage_timeout), " s, and the server ends"));
  }
}

void Aggregator::poll() {
  const Settings& settings = parts_.settings;
  connections_.poll(now_);
  for (std::uint32_t peer = 1; peer < peers_.size() && now_ - started_ > settings.timeout; ++peer) {
    if (peers_[peer] == 0) {
      proto::fail(ErrorCode::connection, "the server is gone: aggregator ", peer,
                  " could not reach aggregator 0");
    }
  }
  watch_storage();
  for (auto& [id, member] : members_) {
    const std::optional<std::string> stall = stall_of(id, member);
    if (std::exchange(member.ready, member.job.progress().ready) != member.job.progress().ready || !stall) {
      member.moving = now_;
      member.stall_logged = false;
    } else if (now_ - member.moving > settings.timeout && !std::exchange(member.stall_logged, true)) {
      parts_.host.warn(concat("job '", member.job.name(), "': ", *stall));
    }
  }
}

void Aggregator::announce_end() {
  if (failure_) {
    for (const auto& [id, member] : members_) {
      for (const auto& [rank, connection] : member.connections) {
        connections_.send(connection, {id, End{failure_}});
        connections_.dismiss(connection);
      }
    }
    for (const std::uint64_t peer : peers_) {
      connections_.send(peer, {.body = Fault{*failure_}});
    }
  }
  for (const std::uint64_t peer : peers_) {
    connections_.dismiss(peer);
  }
}

void Aggregator::answer_stoppers() {
  for (const std::uint64_t connection : std::exchange(stoppers_, {})) {
    connections_.send(connection, {.body = failure_ ? Body(Fault{*failure_}) : Body(Exit{})});
  }
  connections_.flush();
}

std::uint64_t Aggregator::block_bytes() const {
  std::uint64_t bytes = 0;
  for (const auto& [id, member] : members_) {
    bytes += member.job.block_bytes();
  }
  return bytes;
}

void Aggregator::fill_in(AggregatorStatus& status) const {
  status.memory_used_bytes = block_bytes();
  status.connections = connections_.connections();
  parts_.logbook.fill_in(status, now_);
  for (JobStatus& job : status.jobs) {
    if (const auto member = members_.find(JobId{job.id}); member != members_.end()) {
      job.calls = member->second.job.progress().retired.call;
      job.stall = stall_of(member->first, member->second).value_or("");
      const bool stuck = !job.stall.empty() && member->second.ready == member->second.job.progress().ready;
      job.stall_s = stuck ? std::chrono::duration<double>(now_ - member->second.moving).count() : 0;
    }
  }
}

}  // namespace millrace::server
