// Which connections have proved that they know the secret, and the link that each carries. This is the
// aggregator's end of proto/net/handshake.hpp. It has no socket or clock.
#pragma once

#include <functional>
#include <unordered_map>

#include "proto/net/handshake.hpp"

namespace millrace::server {

class Admissions {
 public:
  // One connection of the listening socket.
  struct Origin {
    std::string routing_id;  // a peer may choose it, so it proves nothing
    std::string nonce;       // chosen by the aggregator, and new for each connection
  };

  struct Route {
    Origin origin;
    std::string mark;
    bool recent = true;  // admitted since the last forget_unless()
  };

  Admissions(std::string secret, std::uint32_t aggregator)
      : secret_(std::move(secret)), aggregator_(aggregator) {}

  // The link that the packet belongs to. Null if its connection is not admitted, or if it is of a handshake.
  const std::string* link_of(const Origin& from, const proto::Packet& packet) const;

  // Takes a packet that belongs to no link, and returns the answer to it, if there is one.
  std::optional<proto::Packet> answer(const Origin& from, const proto::Packet& packet);

  // The connection that was last admitted for the link, or null.
  const Route* route_of(const std::string& link) const;

  // Forgets the links that are not in use, except those admitted since the last call.
  void forget_unless(const std::function<bool(const std::string& link)>& in_use);

 private:
  void admit(const std::string& link, Route route);

  std::string secret_;
  std::uint32_t aggregator_;
  std::unordered_map<std::string, std::string> links_;  // by the connection's nonce
  std::unordered_map<std::string, Route> routes_;       // by link
};

}  // namespace millrace::server
