#include "server/transport/connection_table.hpp"

#include <algorithm>
#include <utility>

#include "proto/base/errors.hpp"

namespace millrace::server {
namespace {

using namespace proto;
using namespace std::chrono_literals;

bool is_rank(wire::Hello::Role role) {
  return role == wire::Hello::HOME || role == wire::Hello::DATA;
}

bool is_watched(wire::Hello::Role role) {
  return role == wire::Hello::HOME || role == wire::Hello::AGGREGATOR;
}

}  // namespace

void ConnectionTable::receive(const std::string& identity, Packet packet, Instant now) {
  try {
    take(identity, std::move(packet), now);
  } catch (const Error& error) {
    transport_->transmit(identity, refusal(concat("the server ended the connection: ", error.what())));
    if (const auto known = numbers_.find(identity); known != numbers_.end()) {
      lose(entries_.at(known->second), concat("it was cut off for ", error.what()));
      forget(known->second);
    }
  }
}

void ConnectionTable::take(const std::string& identity, Packet packet, Instant now) {
  Envelope envelope = decode_packet(std::move(packet));
  if (!numbers_.contains(identity)) {
    if (envelope.header.received() > 0) {
      fail(ErrorCode::connection, "its job is over, or it was silent for longer than the server's timeout");
    }
    numbers_[identity] = ++last_number_;
    entries_[last_number_] = {.connection = {.number = last_number_}, .identity = identity};
  }
  Entry& entry = entries_.at(numbers_.at(identity));
  entry.heard = now;
  unflushed_.insert(entry.connection.number);
  ReliableLink::Arrival arrival = entry.link.receive(std::move(envelope));
  for (const ReliableLink::Receipt& receipt : arrival.delivered) {
    if (receipt.had_payload) {
      receiver_->delivered(entry.connection, receipt.job);
    }
  }
  for (Message& message : arrival.messages) {
    hand_over(entry, std::move(message));
  }
}

void ConnectionTable::hand_over(Entry& entry, Message message) {
  if (entry.greeted == message.body.has_hello()) {
    fail(ErrorCode::connection, "a malformed message: a link begins with one greeting");
  }
  if (message.body.has_hello()) {
    const wire::Hello& hello = message.body.hello();
    if (is_rank(hello.role())) {
      check_room();
    }
    entry.greeted = true;
    entry.connection = {.number = entry.connection.number,
                        .hello = hello,
                        .job = message.job,
                        .staging = transport_->map_staging(hello)};
    Message reply{.job = message.job};
    reply.body.set_hello_reply(entry.connection.staging != nullptr);
    entry.link.send(reply);
  }
  const bool goodbye = message.body.has_goodbye();
  if (goodbye && !entry.departed) {
    receiver_->left(entry.connection, message.body.goodbye());
  }
  if (!entry.dismissed) {
    receiver_->received(entry.connection, std::move(message));
  }
  if (goodbye) {
    dismiss(entry.connection.number);
    entry.departed = true;
  }
}

void ConnectionTable::check_room() const {
  const std::uint64_t most = transport_->most_ranks();
  const auto is_connected_rank = [](const auto& each) {
    return is_rank(each.second.connection.hello.role()) && !each.second.dismissed;
  };
  if (entries_.size() > most &&
      std::cmp_greater_equal(std::ranges::count_if(entries_, is_connected_rank), most)) {
    fail(ErrorCode::connection, "an aggregator has its limit of connections, which take ", most,
         " file descriptors; raise the server's 'ulimit -Hn', or give it more aggregators");
  }
}

void ConnectionTable::lose(Entry& entry, const std::string& how) {
  const bool was_active = entry.greeted && !entry.dismissed;
  dismiss(entry.connection.number);
  entry.departed = true;
  if (was_active) {
    receiver_->lost(entry.connection, how);
  }
}

void ConnectionTable::forget(std::uint64_t number) {
  numbers_.erase(entries_.at(number).identity);
  entries_.erase(number);
  unflushed_.erase(number);
}

void ConnectionTable::poll(Instant now) {
  // Time in which this process itself did not run does not count as the peers' silence.
  const auto interval = polling_interval(timeout_);
  const auto stood_still = std::max<Instant::duration>(now - std::exchange(polled_, now) - 2 * interval, 0s);
  std::vector<std::uint64_t> expired;
  for (auto& [number, entry] : entries_) {
    entry.heard = std::min(now, entry.heard + stood_still);
    const auto silence = now - entry.heard;
    const wire::Hello& hello = entry.connection.hello;
    if (is_watched(hello.role()) && !entry.departed) {
      if (silence > 2 * interval && transport_->has_ended(hello)) {
        lose(entry, concat("its process ", hello.pid(), " has ended"));
      } else if (silence > timeout_) {
        lose(entry, concat("it has been silent for ", std::chrono::duration<double>(timeout_).count(), " s"));
      }
    } else if (silence > 2 * timeout_ && (entry.dismissed || hello.role() == wire::Hello::OBSERVER)) {
      expired.push_back(number);
    }
  }
  for (const std::uint64_t number : expired) {
    forget(number);
  }
}

void ConnectionTable::send(std::uint64_t number, const Message& message) {
  if (const auto entry = entries_.find(number); entry != entries_.end()) {
    entry->second.link.send(message);
    unflushed_.insert(number);
  }
}

void ConnectionTable::flush() {
  for (const std::uint64_t number : std::exchange(unflushed_, {})) {
    Entry& entry = entries_.at(number);
    for (Packet& packet : entry.link.take_packets()) {
      transport_->transmit(entry.identity, std::move(packet));
    }
  }
}

Connection* ConnectionTable::find(std::uint64_t number) {
  const auto entry = entries_.find(number);
  return entry == entries_.end() || entry->second.dismissed ? nullptr : &entry->second.connection;
}

void ConnectionTable::dismiss(std::uint64_t number) {
  if (const auto entry = entries_.find(number); entry != entries_.end()) {
    entry->second.dismissed = true;
    entry->second.connection.staging.reset();
    // Replies to a dead reader would hold memory that the next job is given.
    entry->second.link.drop_values();
  }
}

bool ConnectionTable::settled() const {
  return std::ranges::all_of(entries_, [](const auto& each) {
    return !is_watched(each.second.connection.hello.role()) || each.second.departed ||
           each.second.link.settled();
  });
}

std::size_t ConnectionTable::connections() const {
  return std::ranges::count_if(entries_, [](const auto& each) {
    return !each.second.dismissed && each.second.connection.hello.role() != wire::Hello::OBSERVER;
  });
}

}  // namespace millrace::server
