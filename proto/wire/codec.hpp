// Packets, calls, schemas and maps as bytes. Decoding throws an Error at anything malformed.
#pragma once

#include <string>
#include <string_view>

#include "proto/model/regridding.hpp"
#include "proto/streams/stream_definition.hpp"
#include "proto/wire/messages.hpp"

namespace millrace::proto {

// The fields of an envelope other than its messages; envelope.proto explains them.
struct Header {
  std::uint64_t number = 0;
  std::uint64_t received = 0;
  std::uint64_t sent = 0;
  bool prompt = false;
  bool resend = false;
  std::optional<std::string> refusal;
};

// The frames of one ZeroMQ message: an envelope, then payloads.
using Packet = std::vector<Bytes>;

struct Envelope {
  Header header;
  std::vector<Message> messages;
};

// envelope.proto explains the fields.
struct Handshake {
  enum class Step : std::uint8_t { unadmitted, opening, challenge, response };

  Step step = Step::unadmitted;
  std::string client_nonce;
  std::string server_nonce;
  std::string link;
  std::string proof;
};

Packet packet_of(const Handshake& handshake);
std::optional<Handshake> handshake_in(const Packet& packet);  // nothing if it is another packet, or malformed

// An envelope is its encoded header and its encoded messages, one after another.
std::string encode(const Header& header);
std::string encode(const Message& message);
Envelope decode_packet(Packet packet);

std::string encode(const Request& request);

std::string encode(const Schema& schema);
Schema decode_schema(std::string_view bytes);

std::string encode(const std::vector<StreamDefinition>& streams);
std::vector<StreamDefinition> decode_streams(std::string_view bytes);

std::string encode(const WeightGrids& grids);
WeightGrids decode_grids(std::string_view bytes);

std::string encode(const MapPart& part);
MapPart decode_map(std::string_view bytes);

}  // namespace millrace::proto
