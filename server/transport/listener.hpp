// An aggregator's listening socket. It hands over packets only from peers that have proved to know the
// secret.
#pragma once

#include <filesystem>

#include "proto/net/sockets.hpp"
#include "server/transport/admissions.hpp"

namespace millrace::server {

class Listener {
 public:
  struct Options {
    std::string interface;
    std::string secret;
    bool encrypt = false;  // the TCP connections
    std::uint32_t aggregator = 0;
  };

  struct Arrival {
    std::string link;  // empty if the packet belongs to no link, and has been dealt with
    proto::Packet packet;
  };

  // Listens on a local socket in a private directory, and on a free TCP port of the interface.
  Listener(zmq::context_t& context, const Options& options);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  const proto::Address& address() const { return address_; }

  zmq::pollitem_t item() { return {.socket = socket_.handle(), .fd = 0, .events = ZMQ_POLLIN, .revents = 0}; }
  std::optional<Arrival> receive();  // does not wait
  void send(const std::string& link, proto::Packet packet);
  void forget_unless(const std::function<bool(const std::string& link)>& in_use) {
    admissions_.forget_unless(in_use);
  }

  // Gives the last packets this long to leave after the listener is destroyed.
  void linger(std::chrono::milliseconds time);

  // ZeroMQ sends an authentication request for each new connection, before it takes any message from it.
  zmq::pollitem_t authentication_item() {
    return {.socket = authenticator_.handle(), .fd = 0, .events = ZMQ_POLLIN, .revents = 0};
  }
  void answer_authentication();

  void remove_directory() const;

 private:
  void listen_on_tcp(const Options& options);

  Admissions admissions_;
  std::string clients_key_;
  zmq::socket_t authenticator_;
  zmq::socket_t socket_;
  std::filesystem::path directory_;
  proto::Address address_;
};

}  // namespace millrace::server
