// Packets over ZeroMQ sockets, and the calling end of a link.
#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <zmq.hpp>

#include "proto/net/contact.hpp"
#include "proto/net/link.hpp"

namespace millrace::proto {

// The options that both ends use. No packet is dropped or waited for on account of a high-water mark.
void configure(zmq::socket_t& socket);

void send_packet(zmq::socket_t& socket, const Packet& packet);
std::optional<Packet> receive_packet(zmq::socket_t& socket);  // does not wait

// Sleeps until one of them is readable, a signal arrives, or `patience` has passed.
void await(std::span<zmq::pollitem_t> items, std::chrono::milliseconds patience);

std::string public_key(const std::string& secret);

// Lets one thread end another's await().
class WakeupEvent {
 public:
  WakeupEvent();
  WakeupEvent(const WakeupEvent&) = delete;
  WakeupEvent& operator=(const WakeupEvent&) = delete;
  ~WakeupEvent();

  void ring() const;  // also from a signal handler
  void clear() const;
  zmq::pollitem_t item() const {
    return {.socket = nullptr, .fd = descriptor_, .events = ZMQ_POLLIN, .revents = 0};
  }

 private:
  int descriptor_;
};

// A link to one aggregator, which mends its connection and notices when the aggregator is gone.
class ServerConnection {
 public:
  ServerConnection(zmq::context_t& context, const Contact& contact, std::uint32_t aggregator, bool local,
                   std::chrono::milliseconds timeout, Instant now);

  void send(const Message& message) { link_.send(message); }
  void flush();

  // All that has arrived. Throws if the aggregator ends the link.
  Link::Arrival receive(Instant now);

  // Call it once every interval(). If `watched`, or while packets are unacknowledged, it pings, and throws
  // when the aggregator has ended or has been silent for the timeout.
  void poll(Instant now, bool watched);
  std::chrono::milliseconds interval() const { return interval_; }

  bool settled() const { return link_.settled(); }
  zmq::pollitem_t item() { return {.socket = socket_.handle(), .fd = 0, .events = ZMQ_POLLIN, .revents = 0}; }
  void linger(std::chrono::milliseconds time);  // for the last packets to leave once it is destroyed

 private:
  void dial();
  std::string name() const;

  zmq::context_t* context_;
  zmq::socket_t socket_;
  Link link_;
  Address address_;
  std::uint32_t aggregator_;
  std::string endpoint_;
  std::string secret_;
  std::string server_key_;
  std::string identity_ = random_token();
  std::chrono::milliseconds timeout_;
  std::chrono::milliseconds interval_;
  Instant heard_;
  Instant dialled_;
  Instant polled_;
  std::optional<Error> ending_;  // thrown once the messages before it have been taken
};

}  // namespace millrace::proto
