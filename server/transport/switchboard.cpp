#include "server/transport/switchboard.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "proto/errors.hpp"
#include "server/transport/staging_window.hpp"

namespace millrace::server {
namespace {

using namespace proto;
using namespace std::chrono_literals;

constexpr std::size_t bytes_per_turn = 1U << 20;
constexpr std::size_t packet_overhead = 2048;

bool is_rank(Hello::Role role) {
  return role == Hello::Role::home || role == Hello::Role::data;
}

std::uint64_t descriptor_limit() {
  rlimit files{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_NOFILE, &files);
  return files.rlim_cur;
}

bool is_watched(Hello::Role role) {
  return role == Hello::Role::home || role == Hello::Role::aggregator;
}

}  // namespace

Switchboard::Switchboard(zmq::socket_t& socket, Operator& staff, std::chrono::milliseconds timeout,
                         Instant now)
    : socket_(&socket),
      operator_(&staff),
      timeout_(timeout),
      tended_(now),
      descriptors_for_ranks_(descriptor_limit() / 2) {}

void Switchboard::transmit(const std::string& identity, Packet packet) {
  packet.insert(packet.begin(), Bytes{std::as_bytes(std::span(identity))});
  send_packet(*socket_, packet);
}

void Switchboard::receive(Instant now) {
  for (std::size_t bytes = 0; bytes < bytes_per_turn; bytes += packet_overhead) {
    std::optional<Packet> packet = receive_packet(*socket_);
    if (!packet) {
      return;
    }
    const std::string identity(packet->front().text());
    packet->erase(packet->begin());
    try {
      bytes += take(identity, std::move(*packet), now);
    } catch (const Error& error) {
      transmit(identity, refusal(concat("the server ended the connection: ", error.what())));
      if (const auto known = tickets_.find(identity); known != tickets_.end()) {
        lose(entries_.at(known->second), concat("it was cut off for ", error.what()));
        forget(known->second);
      }
    }
  }
}

// Returns the bytes of the pieces in the packet.
std::size_t Switchboard::take(const std::string& identity, Packet packet, Instant now) {
  Envelope envelope = decode_packet(std::move(packet));
  if (!tickets_.contains(identity)) {
    if (envelope.header.received > 0) {
      fail(ErrorCode::connection, "its job is over, or it was silent for longer than the server's timeout");
    }
    tickets_[identity] = ++tickets_issued_;
    entries_[tickets_issued_] = {{tickets_issued_}, identity};
  }
  Entry& entry = entries_.at(tickets_.at(identity));
  entry.heard = now;
  unflushed_.insert(entry.caller.ticket);
  Link::Arrival arrival = entry.link.receive(std::move(envelope));
  for (const auto& [job, piece] : arrival.delivered) {
    operator_->delivered(job, piece);
  }
  std::size_t bytes = 0;
  for (Message& message : arrival.messages) {
    const auto* piece = std::get_if<Piece>(&message.body);
    bytes += piece != nullptr ? piece->bytes : 0;
    hand_over(entry, std::move(message));
  }
  return bytes;
}

void Switchboard::hand_over(Entry& entry, Message message) {
  const auto* hello = std::get_if<Hello>(&message.body);
  if (entry.greeted == (hello != nullptr)) {
    fail(ErrorCode::connection, "a malformed message: a link begins with one greeting");
  }
  if (hello != nullptr) {
    if (is_rank(hello->role)) {
      check_room();
    }
    entry.greeted = true;
    entry.caller = {entry.caller.ticket, *hello, message.job, open_window(*hello)};
    entry.link.send({message.job, Attached{entry.caller.window != nullptr}});
  }
  const bool goodbye = std::holds_alternative<Goodbye>(message.body);
  if (goodbye && !entry.departed) {
    operator_->left(entry.caller, std::get<Goodbye>(message.body));
  }
  if (!entry.dismissed) {
    operator_->received(entry.caller, std::move(message));
  }
  if (goodbye) {
    dismiss(entry.caller.ticket);
    entry.departed = true;
  }
}

// ZeroMQ aborts when it cannot accept a local connection. So ranks get half of the descriptors, and the rest
// is for files, MPI, and callers that have not been answered yet.
void Switchboard::check_room() const {
  if (2 * entries_.size() <= descriptors_for_ranks_) {
    return;
  }
  std::uint64_t held = 0;
  for (const auto& [ticket, entry] : entries_) {
    if (is_rank(entry.caller.hello.role) && !entry.dismissed) {
      held += entry.caller.window ? 2 : 1;
    }
  }
  if (held + 2 > descriptors_for_ranks_) {
    fail(ErrorCode::connection, "an aggregator has its limit of connections, which take ", held,
         " file descriptors; raise the server's 'ulimit -Hn', or give it more aggregators");
  }
}

void Switchboard::lose(Entry& entry, const std::string& how) {
  const bool news = entry.greeted && !entry.dismissed;
  dismiss(entry.caller.ticket);
  entry.departed = true;
  if (news) {
    operator_->lost(entry.caller, how);
  }
}

void Switchboard::forget(std::uint64_t ticket) {
  tickets_.erase(entries_.at(ticket).identity);
  entries_.erase(ticket);
  unflushed_.erase(ticket);
}

void Switchboard::tend(Instant now) {
  // Time in which this process itself stood still is no evidence against the others.
  const auto interval = tending_interval(timeout_);
  const auto stood_still = std::max<Instant::duration>(now - std::exchange(tended_, now) - 2 * interval, 0s);
  std::vector<std::uint64_t> expired;
  for (auto& [ticket, entry] : entries_) {
    entry.heard = std::min(now, entry.heard + stood_still);
    const auto silence = now - entry.heard;
    const Hello& hello = entry.caller.hello;
    if (is_watched(hello.role) && !entry.departed) {
      if (silence > 2 * interval && has_ended(hello.machine, hello.pid)) {
        lose(entry, concat("its process ", hello.pid, " has ended"));
      } else if (silence > timeout_) {
        lose(entry, concat("it has been silent for ", std::chrono::duration<double>(timeout_).count(), " s"));
      }
    } else if (silence > 2 * timeout_ && (entry.dismissed || hello.role == Hello::Role::observer)) {
      expired.push_back(ticket);
    }
  }
  for (const std::uint64_t ticket : expired) {
    forget(ticket);
  }
}

void Switchboard::send(std::uint64_t ticket, const Message& message) {
  if (const auto entry = entries_.find(ticket); entry != entries_.end()) {
    entry->second.link.send(message);
    unflushed_.insert(ticket);
  }
}

void Switchboard::flush() {
  for (const std::uint64_t ticket : std::exchange(unflushed_, {})) {
    Entry& entry = entries_.at(ticket);
    for (Packet& packet : entry.link.take_packets()) {
      transmit(entry.identity, std::move(packet));
    }
  }
}

Caller* Switchboard::find(std::uint64_t ticket) {
  const auto entry = entries_.find(ticket);
  return entry == entries_.end() || entry->second.dismissed ? nullptr : &entry->second.caller;
}

void Switchboard::dismiss(std::uint64_t ticket) {
  if (const auto entry = entries_.find(ticket); entry != entries_.end()) {
    entry->second.dismissed = true;
    entry->second.caller.window.reset();
    entry->second.link
        .drop_pieces();  // replies to a dead reader would hold memory that the next job is given
  }
}

bool Switchboard::settled() const {
  return std::ranges::all_of(entries_, [](const auto& each) {
    return !is_watched(each.second.caller.hello.role) || each.second.departed || each.second.link.settled();
  });
}

std::size_t Switchboard::connections() const {
  return std::ranges::count_if(entries_, [](const auto& each) {
    return !each.second.dismissed && each.second.caller.hello.role != Hello::Role::observer;
  });
}

}  // namespace millrace::server
