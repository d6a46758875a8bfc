#include "tests/unit/simulation/node.hpp"

namespace millrace::test {

using namespace proto;
using namespace server;

void Meter::see(const Body& order) {
  if (const auto* calls = std::get_if<Calls>(&order)) {
    for (const Call& call : calls->calls) {
      const auto* transfer = std::get_if<Transfer>(&call.request);
      calls_.push_back(transfer != nullptr ? std::optional(*transfer) : std::nullopt);
    }
  }
  for (const auto* credit = std::get_if<Credit>(&order); credit != nullptr && granted_ < credit->limit;) {
    std::uint32_t rounds = 1;
    if (const auto& transfer = calls_.at(granted_.call)) {
      require(routes_.contains(transfer->decomposition), "credit comes before its decomposition");
      const Route& route = *routes_[transfer->decomposition];
      rounds = route.shares().rounds();
      bytes_ +=
          held_.emplace_back(granted_, route.slot_elements(granted_.round) * size_of(transfer->type)).second;
    }
    granted_ = granted_.next(rounds);
  }
}

void Meter::see(const Done& done) {
  for (const auto& [id, route] : done.routes) {
    routes_.emplace(id, route);
  }
}

void Meter::retire(Position retired) {
  for (; !held_.empty() && held_.front().first < retired; held_.pop_front()) {
    bytes_ -= held_.front().second;
  }
}

// The arena has room to spare, so that an excess shows there and does not go to the heap.
Node::Node(Agenda& agenda, const Settings& settings, std::uint32_t aggregators, Storage& storage, Node* first)
    : agenda_(agenda),
      storage_(storage),
      index_(first != nullptr ? first->callers_.size() : 0),
      budget_(MemoryPlan(settings.memory).input),
      arena_(1U << 20, Arena::Sharing::none),
      callers_(1) {
  if (first == nullptr) {
    sequencer_.emplace(settings, aggregators, now_);
    return;
  }
  uplink_ = std::make_unique<Socket>(agenda, [this](Link::Arrival arrival) {
    for (Message& message : arrival.messages) {
      from_sequencer(std::move(message));
    }
    thread_.wake();
  });
  first->callers_[first->accept(*uplink_, nullptr)].hello = Hello{Hello::Role::aggregator, index_};
}

std::uint64_t Node::accept(Socket& socket, std::shared_ptr<const Window> window) {
  const std::uint64_t ticket = callers_.size();
  const auto listener = [this, ticket](Link::Arrival arrival) { hear(ticket, std::move(arrival)); };
  callers_.push_back({std::make_unique<Socket>(agenda_, listener), std::move(window)});
  callers_.back().socket->connect(socket);
  return ticket;
}

void Node::hear(std::uint64_t ticket, Link::Arrival arrival) {
  Caller& caller = callers_[ticket];
  for (const auto& [job, piece] : arrival.delivered) {
    if (const auto member = members_.find(job); member != members_.end()) {
      member->second.job.delivered(piece);
    }
  }
  for (Message& message : arrival.messages) {
    if (const auto* hello = std::get_if<Hello>(&message.body)) {
      caller.hello = *hello;
      caller.job = message.job;
      caller.socket->link.send({message.job, Attached{caller.window != nullptr}});
    }
    const bool goodbye = std::holds_alternative<Goodbye>(message.body);
    if (!caller.dismissed) {
      received(ticket, std::move(message));
    }
    if (goodbye) {
      dismiss(ticket);
    }
  }
  thread_.wake();
}

void Node::received(std::uint64_t ticket, Message message) {
  const Caller& caller = callers_[ticket];
  const Hello& hello = caller.hello.value();
  const auto member = members_.find(caller.job);
  if (hello.role == Hello::Role::aggregator) {
    sequencer_.value().on(hello.rank, std::move(message), now_);
  } else if (caller.job == JobId{}) {
    if (auto* join = std::get_if<Join>(&message.body)) {
      join->ticket = ticket;
      to_sequencer(std::move(message));
    }
  } else if (member == members_.end()) {
    dismiss(ticket);
  } else if (std::holds_alternative<Hello>(message.body)) {
    require(member->second.tickets.emplace(hello.rank, ticket).second, "a rank calls one aggregator twice");
  } else {
    member->second.job.from_rank(hello.rank, std::move(message), caller.window);
  }
}

void Node::dismiss(std::uint64_t ticket) {
  callers_[ticket].dismissed = true;
  callers_[ticket].socket->link.drop_pieces();
}

void Node::notice_death(std::uint64_t ticket) {
  Caller& caller = callers_[ticket];
  if (const auto member = members_.find(caller.job); member != members_.end() && !caller.dismissed) {
    member->second.job.lost(caller.hello.value().rank, "its process has ended");
  }
  dismiss(ticket);
  thread_.wake();
}

void Node::seat(const Message& message) {
  const Seat& place = std::get<Seat>(message.body);
  Caller& caller = callers_.at(place.ticket);
  caller.socket->link.send(message);
  if (place.refusal) {
    dismiss(place.ticket);
    return;
  }
  Member& member = members_.at(message.job);
  member.job.seat(place.rank, caller.window != nullptr);
  member.tickets[place.rank] = place.ticket;
  caller.job = message.job;
  if (caller.dismissed) {
    member.job.lost(place.rank, "it ended while connecting");
  }
}

void Node::from_sequencer(Message message) {
  if (const auto* admission = std::get_if<Admit>(&message.body)) {
    members_.emplace(message.job, Member{Job(message.job, *admission, index_, arena_)});
  } else if (std::holds_alternative<Seat>(message.body)) {
    seat(message);
  } else if (std::holds_alternative<Exit>(message.body)) {
    exited_ = true;
  } else if (const auto member = members_.find(message.job); member != members_.end()) {
    const bool ends = std::holds_alternative<End>(message.body);
    member->second.meter.see(message.body);
    member->second.job.from_sequencer(std::move(message));
    act_for(member->second);
    if (ends) {
      for (const auto& [rank, ticket] : member->second.tickets) {
        dismiss(ticket);
      }
      members_.erase(member);
    }
    check_budget();
  }
}

void Node::to_sequencer(Message message) {
  if (sequencer_) {
    sequencer_->on(0, std::move(message), now_);
  } else {
    uplink_->link.send(message);
  }
}

void Node::to_aggregator(std::uint32_t aggregator, Message message) {
  if (aggregator == 0) {
    from_sequencer(std::move(message));
  } else {
    callers_[aggregator].socket->link.send(message);
  }
}

void Node::act_for(Member& member) {
  for (Action& action : member.job.take_actions()) {
    std::visit(
        Overloaded{[&](ToRank& to) { callers_[member.tickets.at(to.rank)].socket->link.send(to.message); },
                   [&](ToSequencer& to) { to_sequencer(std::move(to.message)); },
                   [&](ToAggregator& to) { to_aggregator(to.aggregator, std::move(to.message)); },
                   [&](Work& work) { storage_.push(index_, std::move(work)); }},
        action);
  }
  member.meter.retire(member.job.progress().retired);
}

void Node::turn() {
  for (Done& done : std::exchange(done_, {})) {
    Member& member = members_.at(done.job);
    member.meter.see(done);
    member.job.done(std::move(done));
  }
  for (bool more = true; more;) {
    for (auto& [id, member] : members_) {
      act_for(member);
    }
    auto orders = sequencer_ ? sequencer_->take_orders(now_) : std::vector<Sequencer::Order>();
    for (Sequencer::Order& order : orders) {
      for (std::uint32_t aggregator = order.end; aggregator-- > order.first;) {
        to_aggregator(aggregator, order.message);
      }
    }
    more = !orders.empty();
  }
  check_budget();
  if (uplink_) {
    uplink_->flush();
  }
  for (std::size_t ticket = 1; ticket < callers_.size(); ++ticket) {
    callers_[ticket].socket->flush();
  }
}

void Node::check_budget() {
  constexpr std::uint64_t most_padding = 64;
  std::uint64_t granted = 0;
  std::uint64_t padding = 0;
  for (const auto& [id, member] : members_) {
    granted += member.meter.bytes();
    padding += member.meter.slots() * most_padding;
  }
  require(granted <= budget_, "credit for ", granted, " bytes exceeds the budget of ", budget_);
  require(arena_.used() <= granted + padding, arena_.used(), " bytes are held, with credit for ", granted);
  agenda_.tally["moments with over half the budget granted"] += granted > budget_ / 2 ? 1 : 0;
}

void Node::take(Done done) {
  done_.push_back(std::move(done));
  thread_.wake();
}

void Node::stop() {
  to_sequencer({.body = Stop{std::chrono::seconds(agenda_.dice.below(2))}});
  thread_.wake();
}

void Node::let_an_hour_pass() {
  now_ += std::chrono::hours(1);
  thread_.wake();
}

void Node::tend() {
  if (uplink_) {
    uplink_->link.ping();
  }
  thread_.wake();
}

std::string Node::stalls() const {
  std::string text;
  for (const auto& [id, member] : members_) {
    const Progress& progress = member.job.progress();
    text += concat("\n  aggregator ", index_, ", ", member.job.name(), ": ready ", progress.ready.call, ".",
                   progress.ready.round, ", retired ", progress.retired.call, ".", progress.retired.round,
                   ", ", member.job.stall().value_or("waiting for no rank"));
  }
  return text;
}

void Node::check_clean_exit() const {
  require(exited_ && members_.empty(), "aggregator ", index_, " does not exit", stalls());
  require(arena_.used() == 0, "aggregator ", index_, " leaks ", arena_.used(), " bytes");
}

}  // namespace millrace::test
