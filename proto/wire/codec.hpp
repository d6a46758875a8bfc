// Packets, schemas and maps as bytes. Decoding throws an Error at anything malformed.
#pragma once

#include <string>
#include <string_view>

#include "proto/wire/envelope.pb.h"
#include "proto/wire/messages.hpp"
#include "proto/wire/values.hpp"

namespace millrace::proto {

// The frames of one ZeroMQ message: an envelope, then payloads.
using Packet = std::vector<Bytes>;

struct Envelope {
  wire::Envelope header;  // without its messages
  std::vector<Message> messages;
};

Packet packet_of(const wire::Handshake& handshake);
// Nothing if it is another packet, or malformed.
std::optional<wire::Handshake> handshake_in(const Packet& packet);

// An envelope is its encoded header and its encoded messages, one after another.
std::string encode_header(wire::Envelope header);  // adds the version
std::string encode(const Message& message);
Envelope decode_packet(Packet packet);

std::string encode(const Schema& schema);
Schema decode_schema(std::string_view bytes);

std::string encode(const std::vector<std::string>& strings);
std::vector<std::string> decode_strings(std::string_view bytes);

// A map may be larger than a message can be, so each segment is a message of its own, after its size.
std::string encode(const std::vector<Segment>& map);
std::vector<Segment> decode_map(std::string_view bytes);

}  // namespace millrace::proto
