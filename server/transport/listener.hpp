// An aggregator's listening socket, and the authentication that admits only peers that know the secret.
#pragma once

#include <filesystem>

#include "proto/net/sockets.hpp"

namespace millrace::server {

struct Keys {
  std::string secret;         // the clients' password, and their CURVE key
  std::string server_secret;  // empty without encryption

  static Keys generate(bool encrypt);
};

class Listener {
 public:
  // Listens on a local socket in a private directory, and on a free TCP port of `interface`.
  Listener(zmq::context_t& context, const std::string& interface, Keys keys);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  const proto::Address& address() const { return address_; }
  zmq::socket_t& socket() { return socket_; }

  // ZeroMQ sends an authentication request for each new connection, before it takes any message from it.
  zmq::pollitem_t authentication_item() {
    return {.socket = authenticator_.handle(), .fd = 0, .events = ZMQ_POLLIN, .revents = 0};
  }
  void answer_authentication();

  void remove_directory() const;

 private:
  std::string credential_;
  zmq::socket_t authenticator_;
  zmq::socket_t socket_;
  std::filesystem::path directory_;
  proto::Address address_;
};

}  // namespace millrace::server
