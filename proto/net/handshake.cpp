#include "proto/net/handshake.hpp"

#include <utility>

#include "proto/net/secret.hpp"

namespace millrace::proto {

std::string Proofs::of_server() const {
  return keyed_hash(secret, {"server", std::to_string(aggregator), client_nonce, server_nonce});
}

std::string Proofs::of_client(std::string_view link) const {
  return keyed_hash(secret, {"client", std::to_string(aggregator), client_nonce, server_nonce, link});
}

std::string Proofs::mark() const {
  return keyed_hash(secret, {"mark", std::to_string(aggregator), client_nonce, server_nonce}).substr(0, 16);
}

ClientHandshake::ClientHandshake(std::string secret, std::uint32_t aggregator)
    : secret_(std::move(secret)), aggregator_(aggregator), link_(new_nonce()) {}

Packet ClientHandshake::begin() {
  nonce_ = new_nonce();
  mark_.clear();
  return opening();
}

Packet ClientHandshake::opening() const {
  wire::Handshake message;
  message.set_step(wire::Handshake::OPENING);
  message.set_client_nonce(nonce_);
  return packet_of(message);
}

std::optional<Packet> ClientHandshake::answer(const Packet& packet) {
  const std::optional<wire::Handshake> message = handshake_in(packet);
  if (is_complete()) {
    // A challenge now is the answer to a repeated opening. Anything else shows that the connection is new.
    const bool repeated = message && message->step() == wire::Handshake::CHALLENGE;
    return repeated ? std::nullopt : std::optional(begin());
  }
  if (!message || message->step() != wire::Handshake::CHALLENGE) {
    return std::nullopt;
  }
  const Proofs proofs{.secret = secret_,
                      .aggregator = aggregator_,
                      .client_nonce = nonce_,
                      .server_nonce = message->server_nonce()};
  if (!equal_in_constant_time(message->proof(), proofs.of_server())) {
    return std::nullopt;
  }
  mark_ = proofs.mark();
  wire::Handshake response;
  response.set_step(wire::Handshake::RESPONSE);
  response.set_client_nonce(nonce_);
  response.set_link(link_);
  response.set_proof(proofs.of_client(link_));
  return packet_of(response);
}

bool ClientHandshake::is_marked(const Packet& packet) const {
  return is_complete() && equal_in_constant_time(packet.front().text(), mark_);
}

}  // namespace millrace::proto
