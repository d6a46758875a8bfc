// Sends and receives packets over ZeroMQ sockets. ServerConnection is the connecting end of a link.
#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <zmq.hpp>

#include "proto/net/contact.hpp"
#include "proto/net/handshake.hpp"
#include "proto/net/reliable_link.hpp"

namespace millrace::proto {

// For a process in which several threads make and end contexts.
zmq::context_t new_context();

// Sets the socket options that both ends use. No high-water mark drops or delays a packet.
void configure(zmq::socket_t& socket);

void send_packet(zmq::socket_t& socket, const Packet& packet);

// Does not wait. `user_id` gets the id that the socket's authentication gave to the packet's connection.
std::optional<Packet> receive_packet(zmq::socket_t& socket, std::string* user_id = nullptr);

// Sleeps until one of the items is readable, a signal arrives, or `timeout` has passed.
void await(std::span<zmq::pollitem_t> items, std::chrono::milliseconds timeout);

void require_curve();  // throws if this ZeroMQ cannot encrypt

// Lets one thread end another's await().
class WakeupEvent {
 public:
  WakeupEvent();
  WakeupEvent(const WakeupEvent&) = delete;
  WakeupEvent& operator=(const WakeupEvent&) = delete;
  ~WakeupEvent();

  void notify() const;  // may be called from a signal handler
  void clear() const;
  zmq::pollitem_t item() const {
    return {.socket = nullptr, .fd = descriptor_, .events = ZMQ_POLLIN, .revents = 0};
  }

 private:
  int descriptor_;
};

// A ReliableLink to one aggregator, with its socket. It sends nothing of the link until the aggregator has
// proved itself, reconnects after a silence, and notices when the aggregator is gone.
class ServerConnection {
 public:
  ServerConnection(zmq::context_t& context, const Contact& contact, std::uint32_t aggregator, bool local,
                   std::chrono::milliseconds timeout, Instant now);

  void send(const Message& message) { link_.send(message); }
  void flush();

  // Returns all that has arrived, without waiting. Throws if the aggregator has ended the link.
  ReliableLink::Arrival receive(Instant now);

  // Call it once every interval(). If `watched`, or while packets are unacknowledged, it pings, and throws
  // when the aggregator has ended or has been silent for the timeout.
  void poll(Instant now, bool watched);
  std::chrono::milliseconds interval() const { return interval_; }

  bool settled() const { return link_.settled(); }
  zmq::pollitem_t item() { return {.socket = socket_.handle(), .fd = 0, .events = ZMQ_POLLIN, .revents = 0}; }
  // Gives the last packets this long to leave after the connection is destroyed.
  void linger(std::chrono::milliseconds time);

 private:
  void open_socket();
  void continue_handshake(const Packet& packet, Instant now);
  std::string name() const;

  zmq::context_t* context_;
  zmq::socket_t socket_;
  ReliableLink link_;
  Address address_;
  std::uint32_t aggregator_;
  std::string endpoint_;
  std::string secret_;
  bool encrypted_;
  ClientHandshake handshake_;
  std::chrono::milliseconds timeout_;
  std::chrono::milliseconds interval_;
  Instant last_heard_;
  Instant opened_at_;
  Instant last_polled_;
  std::optional<Error> link_error_;  // thrown once the messages before it have been taken
};

}  // namespace millrace::proto
