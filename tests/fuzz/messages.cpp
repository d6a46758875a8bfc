// The decoders of packets, maps and schemas, and what is first done with their results.
#include <algorithm>
#include <cstring>

#include "proto/model/shares.hpp"
#include "proto/net/reliable_link.hpp"
#include "tests/fuzz/promises.hpp"
#include "tests/unit/invented_messages.hpp"

namespace millrace::fuzz {
namespace {

using namespace proto;

constexpr std::size_t payloads = 8;

Envelope decode_with_payloads(const std::string& bytes) {
  Packet packet(1 + payloads, Bytes::of("payload"));
  packet.front() = Bytes::of(bytes);
  return decode_packet(std::move(packet));
}

std::string encode_all(const Envelope& envelope) {
  std::string bytes = encode_header(envelope.header);
  for (const Message& message : envelope.messages) {
    bytes += encode(message);
  }
  return bytes;
}

template <class Action>
bool accepts(Action action) {
  try {
    action();
    return true;
  } catch (const Error&) {
    return false;
  }
}

Schema small_schema(Format format) {
  Schema schema(format);
  schema.apply(Dimension{.name = "time", .length = 0, .unlimited = true});
  schema.apply(Dimension{.name = "cell", .length = 6});
  schema.apply(Variable{.name = "T", .type = Type::float32, .dimensions = {DimensionId{0}, DimensionId{1}}});
  return schema;
}

void use(const wire::Call& call, Schema& schema) {
  if (call.has_define()) {
    schema.apply(from_wire(call.define().definition()));
  } else if (call.has_transfer()) {
    schema.note_write(VariableId{call.transfer().variable()}, record_of(call.transfer()), {6});
  } else if (call.has_get_all()) {
    schema.note_put(VariableId{call.get_all().variable()}, from_wire(call.get_all().slab()));
  } else if (call.has_decompose()) {
    const Shares shares(wire::from_wire(call.decompose().shape()), 3, 1000);
    promise(shares.block(2, shares.rounds() - 1).end == shares.elements(), "blocks cover the array");
  }
}

void try_packet(const std::string& bytes) {
  Envelope envelope;
  if (!accepts([&] { envelope = decode_with_payloads(bytes); })) {
    return;
  }
  const std::string again = encode_all(envelope);
  promise(encode_all(decode_with_payloads(again)) == again, "a decoded packet can be passed on");
  for (const Message& message : envelope.messages) {
    Schema schema = small_schema(static_cast<Format>(index_of(message.job) % 4));
    for (const wire::Call& call : message.body.calls().calls()) {
      promise(describe(call).starts_with(kind_of(fingerprint(call))), "a call keeps its kind");
      accepts([&] { use(call, schema); });
    }
    accepts([&] { from_wire(message.body.map_part().segments()); });
    pieces_of(message.body.parcel());
  }
  ReliableLink link;
  link.send(test::parcel_message());
  link.take_packets();
  accepts([&] { link.receive(std::move(envelope)); });
  link.take_packets();
}

void try_schema(const std::string& bytes) {
  accepts([&] {
    const Schema schema = decode_schema(bytes);
    for (std::uint32_t variable = 0; variable < schema.variables().size(); ++variable) {
      schema.record_shape(VariableId{variable});
      fill_value(schema[VariableId{variable}]);
    }
  });
}

}  // namespace
}  // namespace millrace::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace millrace;
  const std::string bytes(data, data + size);
  fuzz::try_packet(bytes);
  fuzz::try_schema(bytes);
  fuzz::accepts([&] { proto::decode_map(bytes); });
  return 0;
}

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

// Now and then it starts afresh from a well-formed input, which chance alone would take long to find.
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t room,
                                               unsigned seed) {
  using namespace millrace;
  if (seed % 32 != 0) {
    return LLVMFuzzerMutate(data, size, room);
  }
  test::Dice dice(seed);
  const proto::Message message = test::invent_message(dice);
  wire::Envelope header;
  header.set_number(1);
  const std::string bytes = dice.one_in(20) ? encode(fuzz::small_schema(Format::netcdf4))
                                            : fuzz::encode_all({.header = header, .messages = {message}});
  size = std::min(room, bytes.size());
  std::memcpy(data, bytes.data(), size);
  return size;
}
