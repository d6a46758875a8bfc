#include "proto/wire/codec.hpp"

#include "proto/base/errors.hpp"
#include "proto/wire/checks.hpp"

namespace millrace::proto {

Packet packet_of(const wire::Handshake& handshake) {
  return {Bytes{}, Bytes::of(encode(handshake))};
}

std::optional<wire::Handshake> handshake_in(const Packet& packet) {
  constexpr std::size_t most_bytes = 256;
  if (packet.size() != 2 || !packet.front().view.empty() || packet.back().view.size() > most_bytes) {
    return std::nullopt;
  }
  wire::Handshake in;
  const bool parsed = in.ParseFromString(std::string(packet.back().text()));
  return parsed && wire::Handshake::Step_IsValid(in.step()) ? std::optional(in) : std::nullopt;
}

std::string encode_header(wire::Envelope header) {
  header.set_version(protocol_version);
  return encode(header);
}

std::string encode(const Message& message) {
  wire::Envelope out;
  wire::Entry& entry = *out.add_messages();
  entry.set_job(index_of(message.job));
  if (message.home) {
    entry.set_home(*message.home);
  }
  entry.set_has_payload(!message.payload.view.empty());
  entry.set_body(encode(message.body));
  return encode(out);
}

Envelope decode_packet(Packet packet) {
  if (packet.empty()) {
    malformed("it has no frames");
  }
  Envelope envelope{.header = parse<wire::Envelope>(packet.front().text())};
  const wire::Envelope& in = envelope.header;
  if (in.version() != protocol_version && !in.has_refusal()) {
    fail(ErrorCode::connection, "protocol version ", in.version(), " was spoken to version ",
         protocol_version, "; use the client library and the server of one Millrace release");
  }
  auto frame = packet.begin() + 1;
  for (const wire::Entry& entry : in.messages()) {
    Message& message = envelope.messages.emplace_back(
        Message{.job = JobId{entry.job()},
                .body = parse<wire::Body>(entry.body()),
                .home = entry.has_home() ? std::optional(entry.home()) : std::nullopt});
    check_received(message.body);
    if (entry.has_payload() && frame == packet.end()) {
      malformed("a payload is missing");
    }
    if (entry.has_payload()) {
      message.payload = std::move(*frame++);
    }
  }
  envelope.header.clear_messages();
  return envelope;
}

std::string encode(const Schema& schema) {
  return encode(wire::make<wire::Schema>(schema), "the file's definitions and attributes");
}

Schema decode_schema(std::string_view bytes) {
  return from_wire(parse<wire::Schema>(bytes));
}

std::string encode(const std::vector<std::string>& strings) {
  wire::Strings out;
  wire::to_wire(strings, out.mutable_values());
  return encode(out);
}

std::vector<std::string> decode_strings(std::string_view bytes) {
  return wire::from_wire(parse<wire::Strings>(bytes).values());
}

std::string encode(const std::vector<Segment>& map) {
  std::string bytes;
  for (const Segment& segment : map) {
    const std::string message = encode(wire::make<wire::Segment>(segment));
    const auto size = static_cast<std::uint32_t>(message.size());
    bytes.append(reinterpret_cast<const char*>(&size), sizeof size).append(message);
  }
  return bytes;
}

std::vector<Segment> decode_map(std::string_view bytes) {
  std::vector<Segment> map;
  for (std::uint32_t size = 0; !bytes.empty(); bytes.remove_prefix(size)) {
    bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&size), sizeof size));
    if (size > bytes.size()) {
      malformed("it is cut short");
    }
    map.push_back(from_wire(parse<wire::Segment>(bytes.substr(0, size))));
  }
  return map;
}

}  // namespace millrace::proto
