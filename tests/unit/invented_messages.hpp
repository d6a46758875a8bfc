// Invents messages of every kind that the decoder accepts, for tests that go on to damage them.
#pragma once

#include "tests/unit/fields.hpp"
#include "tests/unit/messages.hpp"

namespace millrace::test {

// Sets one field of a oneof, by its number, to 1 or to an empty message. It is tried in both encodings, and
// the parser sets the wrong one aside as unknown.
template <class T>
T with_field(std::uint32_t number) {
  const auto tag = [&](std::uint32_t encoding) {
    const std::uint32_t value = number << 3U | encoding;
    return std::string{static_cast<char>(value | 0x80U), static_cast<char>(value >> 7U)};
  };
  return proto::parse<T>(tag(0) + '\1' + tag(2) + '\0');
}

inline wire::Call invent_call(Dice& dice) {
  auto call = with_field<wire::Call>(dice.between(wire::Call::kDecompose, wire::Call::kPool));
  call.set_fingerprint(dice.bits());
  const std::string path = "/" + std::to_string(dice.bits());
  if (call.has_decompose()) {
    *call.mutable_decompose() = decompose_request(invent<proto::Shape>(dice), invent<Rearranger>(dice));
  } else if (call.has_open()) {
    call.mutable_open()->set_path(path);
    to_wire(invent<proto::FileOptions>(dice), call.mutable_open()->mutable_options());
  } else if (call.has_define()) {
    to_wire(invent<proto::Definition>(dice), call.mutable_define()->mutable_definition());
  } else if (call.has_transfer()) {
    const Type type = invent<Type>(dice);
    *call.mutable_transfer() = transfer_request(type, dice.one_in(2));
    proto::set_record(*call.mutable_transfer(), invent<std::optional<std::uint64_t>>(dice));
  } else if (call.has_get_all()) {
    to_wire(invent<proto::Slab>(dice), call.mutable_get_all()->mutable_slab());
  } else if (call.has_inspect()) {
    call.mutable_inspect()->set_path(path);
  } else if (call.has_load_weights()) {
    call.mutable_load_weights()->set_path(path);
    to_wire(invent<proto::MissingValues>(dice),
            call.mutable_load_weights()->add_sources()->mutable_missing());
  } else if (call.has_series_action()) {
    call.mutable_series_action()->set_path(path);
  }
  return call;
}

// Half of them hold calls.
inline proto::Message invent_message(Dice& dice) {
  const std::uint32_t kind = dice.between(wire::Body::kHello, wire::Body::kPoolPart);
  proto::Message message{
      .job = invent<proto::JobId>(dice),
      .body = with_field<wire::Body>(dice.one_in(2) ? kind : std::uint32_t{wire::Body::kCalls}),
      .payload = proto::Bytes::of(dice.bytes(dice.below(3U))),
      .home = invent<std::optional<std::uint32_t>>(dice)};
  wire::Body& body = message.body;
  if (body.has_calls()) {
    for (int left = dice.below(4); left > 0; --left) {
      *body.mutable_calls()->add_calls() = invent_call(dice);
    }
  } else if (body.has_join()) {
    body = join_message("job", 0, dice.between(1, proto::limits::ranks)).body;
  } else if (body.has_registration()) {
    body.mutable_registration()->mutable_job_limits()->set_round_elements(dice.bits() | 1U);
  } else if (body.has_map_part()) {
    to_wire(invent<std::vector<proto::Segment>>(dice), body.mutable_map_part()->mutable_segments());
  } else if (body.has_parcel()) {
    for (const proto::Piece& piece : invent<std::vector<proto::Piece>>(dice)) {
      proto::add_piece(*body.mutable_parcel(), piece);
    }
  } else if (body.has_access()) {
    to_wire(invent<proto::Slab>(dice), body.mutable_access()->mutable_slab());
    proto::set_error(*body.mutable_access(), invent<std::optional<Error>>(dice));
  } else if (body.has_progress()) {
    to_wire(invent<proto::Progress>(dice), body.mutable_progress());
  } else if (body.has_goodbye()) {
    body.mutable_goodbye()->mutable_of_job()->add_calls()->set_call("write");
  }
  return message;
}

}  // namespace millrace::test
