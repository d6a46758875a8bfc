// How a client and an aggregator prove to each other that they know the secret, without sending it. There is
// no socket or clock here.
//
// 1. The client opens with a nonce.
// 2. The aggregator answers with the nonce of that connection, and its proof: a keyed hash of both.
// 3. The client checks that, and responds with its own proof. Its packets may follow at once.
//
// ZeroMQ replaces a broken connection without telling the client. So the aggregator answers each packet of an
// unadmitted connection with a notice, at which the client begins again. And it begins each packet of its own
// with a mark, which whoever listens at its address after it cannot know.
#pragma once

#include <optional>

#include "proto/wire/codec.hpp"

namespace millrace::proto {

// The values that both ends derive for one connection. They hold for no other connection or aggregator.
struct Proofs {
  const std::string& secret;
  std::uint32_t aggregator;
  std::string_view client_nonce;
  std::string_view server_nonce;

  std::string of_server() const;
  std::string of_client(std::string_view link) const;
  std::string mark() const;
};

// The client's end, for all the connections that carry one link.
class ClientHandshake {
 public:
  ClientHandshake(std::string secret, std::uint32_t aggregator);

  // Forgets the present connection, and returns the first packet for the next.
  Packet begin();
  Packet opening() const;  // that packet again, in case it was lost

  // Takes a packet that is not marked, and returns the answer to it, if there is one.
  std::optional<Packet> answer(const Packet& packet);

  // Whether the aggregator has proved itself, so that the link's packets may be sent.
  bool is_complete() const { return !mark_.empty(); }

  // Whether that aggregator sent the packet. The link's frames then follow the first.
  bool is_marked(const Packet& packet) const;

 private:
  std::string secret_;
  std::uint32_t aggregator_;
  std::string link_;
  std::string nonce_;
  std::string mark_;
};

}  // namespace millrace::proto
