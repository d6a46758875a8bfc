#include "proto/wire/codec.hpp"

#include "envelope.pb.h"
#include "proto/base/errors.hpp"
#include "proto/wire/serialisation.hpp"

namespace millrace::proto {

Packet packet_of(const Handshake& handshake) {
  wire::Handshake out;
  out.set_step(static_cast<wire::Handshake::Step>(handshake.step));
  out.set_client_nonce(handshake.client_nonce);
  out.set_server_nonce(handshake.server_nonce);
  out.set_link(handshake.link);
  out.set_proof(handshake.proof);
  return {Bytes{}, Bytes::of(out.SerializeAsString())};
}

std::optional<Handshake> handshake_in(const Packet& packet) {
  constexpr std::size_t most_bytes = 256;
  if (packet.size() != 2 || !packet.front().view.empty() || packet.back().view.size() > most_bytes) {
    return std::nullopt;
  }
  wire::Handshake in;
  const bool parsed = in.ParseFromString(std::string(packet.back().text()));
  if (!parsed || !wire::Handshake::Step_IsValid(in.step())) {
    return std::nullopt;
  }
  return Handshake{.step = static_cast<Handshake::Step>(in.step()),
                   .client_nonce = in.client_nonce(),
                   .server_nonce = in.server_nonce(),
                   .link = in.link(),
                   .proof = in.proof()};
}

std::string encode(const Header& header) {
  wire::Envelope out;
  out.set_version(protocol_version);
  out.set_number(header.number);
  out.set_received(header.received);
  out.set_sent(header.sent);
  out.set_prompt(header.prompt);
  out.set_resend(header.resend);
  if (header.refusal) {
    out.set_refusal(*header.refusal);
  }
  return out.SerializeAsString();
}

std::string encode(const Message& message) {
  const bool has_payload = !message.payload.view.empty();
  wire::Envelope out;
  out.add_messages(serialise(message.job, message.home, has_payload, message.body));
  return out.SerializeAsString();
}

Envelope decode_packet(Packet packet) {
  if (packet.empty()) {
    malformed("it has no frames");
  }
  const std::string_view first = packet.front().text();
  wire::Envelope in;
  const bool parsed =
      first.size() <= INT32_MAX && in.ParseFromArray(first.data(), static_cast<int>(first.size()));
  if (!parsed) {
    malformed("it is not a Millrace message");
  }
  if (in.version() != protocol_version && !in.has_refusal()) {
    fail(ErrorCode::connection, "protocol version ", in.version(), " was spoken to version ",
         protocol_version, "; use the client library and the server of one Millrace release");
  }
  Envelope envelope{.header = {.number = in.number(),
                               .received = in.received(),
                               .sent = in.sent(),
                               .prompt = in.prompt(),
                               .resend = in.resend(),
                               .refusal = in.has_refusal() ? std::optional(in.refusal()) : std::nullopt}};
  auto frame = packet.begin() + 1;
  for (const std::string& bytes : in.messages()) {
    Message& message = envelope.messages.emplace_back();
    bool has_payload = false;
    deserialise_into(bytes, message.job, message.home, has_payload, message.body);
    if (has_payload && frame == packet.end()) {
      malformed("a payload is missing");
    }
    if (has_payload) {
      message.payload = std::move(*frame++);
    }
  }
  return envelope;
}

std::string encode(const Request& request) {
  return serialise(request);
}

std::string encode(const Schema& schema) {
  return serialise(schema.format(), schema.groups(), schema.dimensions(), schema.variables());
}

Schema decode_schema(std::string_view bytes) {
  Format format{};
  std::vector<Group> groups;
  std::vector<Dimension> dimensions;
  std::vector<Variable> variables;
  deserialise_into(bytes, format, groups, dimensions, variables);
  return {format, std::move(groups), std::move(dimensions), std::move(variables)};
}

std::string encode(const std::vector<StreamDefinition>& streams) {
  return serialise(streams);
}

std::vector<StreamDefinition> decode_streams(std::string_view bytes) {
  return deserialise<std::vector<StreamDefinition>>(bytes);
}

std::string encode(const WeightGrids& grids) {
  return serialise(grids);
}

WeightGrids decode_grids(std::string_view bytes) {
  return deserialise<WeightGrids>(bytes);
}

std::string encode(const MapPart& part) {
  return serialise(part);
}

MapPart decode_map(std::string_view bytes) {
  return deserialise<MapPart>(bytes);
}

}  // namespace millrace::proto
