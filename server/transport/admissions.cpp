#include "server/transport/admissions.hpp"

#include <utility>

#include "proto/net/secret.hpp"

namespace millrace::server {

const std::string* Admissions::link_of(const Origin& from, const proto::Packet& packet) const {
  const auto link = links_.find(from.nonce);
  return link == links_.end() || packet.front().view.empty() ? nullptr : &link->second;
}

std::optional<proto::Packet> Admissions::answer(const Origin& from, const proto::Packet& packet) {
  using wire::Handshake;
  const Handshake message = proto::handshake_in(packet).value_or(Handshake());
  const proto::Proofs proofs{.secret = secret_,
                             .aggregator = aggregator_,
                             .client_nonce = message.client_nonce(),
                             .server_nonce = from.nonce};
  if (message.step() == Handshake::RESPONSE &&
      proto::equal_in_constant_time(message.proof(), proofs.of_client(message.link()))) {
    admit(message.link(), {.origin = from, .mark = proofs.mark()});
    return std::nullopt;
  }
  Handshake reply;  // UNADMITTED
  if (message.step() == Handshake::OPENING) {
    reply.set_step(Handshake::CHALLENGE);
    reply.set_server_nonce(from.nonce);
    reply.set_proof(proofs.of_server());
  }
  return proto::packet_of(reply);
}

void Admissions::admit(const std::string& link, Route route) {
  if (const Route* earlier = route_of(link)) {
    links_.erase(earlier->origin.nonce);
  }
  links_[route.origin.nonce] = link;
  routes_[link] = std::move(route);
}

const Admissions::Route* Admissions::route_of(const std::string& link) const {
  const auto route = routes_.find(link);
  return route == routes_.end() ? nullptr : &route->second;
}

void Admissions::forget_unless(const std::function<bool(const std::string&)>& in_use) {
  for (auto each = routes_.begin(); each != routes_.end();) {
    auto& [link, route] = *each;
    const bool recent = std::exchange(route.recent, false);
    if (recent || in_use(link)) {
      ++each;
    } else {
      links_.erase(route.origin.nonce);
      each = routes_.erase(each);
    }
  }
}

}  // namespace millrace::server
