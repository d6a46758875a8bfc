#include "proto/wire/messages.hpp"

#include <algorithm>
#include <array>

namespace millrace::proto {

Progress least_of(const Progress& one, const Progress& other) {
  return {.ready = std::min(one.ready, other.ready),
          .retired = std::min(one.retired, other.retired),
          .steps = std::min(one.steps, other.steps),
          .frozen = one.frozen && other.frozen,
          .acceptable = std::min(one.acceptable, other.acceptable)};
}

void add_piece(wire::Parcel& parcel, const Piece& piece) {
  const std::array<std::uint64_t, numbers_per_piece> numbers{
      piece.position.call, piece.position.round, piece.fingerprint, piece.segment, piece.bytes, piece.offset};
  parcel.mutable_pieces()->Add(numbers.begin(), numbers.end());
}

std::vector<Piece> pieces_of(const wire::Parcel& parcel) {
  std::vector<Piece> pieces(parcel.pieces_size() / numbers_per_piece);
  const std::uint64_t* numbers = parcel.pieces().data();
  for (Piece& piece : pieces) {
    piece = {.position = {.call = numbers[0], .round = static_cast<std::uint32_t>(numbers[1])},
             .fingerprint = numbers[2],
             .segment = static_cast<std::uint32_t>(numbers[3]),
             .bytes = static_cast<std::uint32_t>(numbers[4]),
             .offset = numbers[5]};
    numbers += numbers_per_piece;
  }
  return pieces;
}

Message hello_of(wire::Hello::Role role, std::uint32_t rank, JobId job) {
  Message message{.job = job};
  message.body.mutable_hello()->set_role(role);
  message.body.mutable_hello()->set_rank(rank);
  return message;
}

Message fault_of(JobId job, const Error& error) {
  Message message{.job = job};
  to_wire(error, message.body.mutable_fault());
  return message;
}

}  // namespace millrace::proto

namespace millrace::wire {

void to_wire(proto::Position in, Position* out) {
  out->set_call(in.call);
  out->set_round(in.round);
}

proto::Position from_wire(const Position& in) {
  return {.call = in.call(), .round = in.round()};
}

void to_wire(const proto::Progress& in, Progress* out) {
  to_wire(in.ready, out->mutable_ready());
  to_wire(in.retired, out->mutable_retired());
  out->set_steps(in.steps);
  out->set_frozen(in.frozen);
  out->set_acceptable(in.acceptable);
}

proto::Progress from_wire(const Progress& in) {
  return {.ready = from_wire(in.ready()),
          .retired = from_wire(in.retired()),
          .steps = in.steps(),
          .frozen = in.frozen(),
          .acceptable = in.acceptable()};
}

}  // namespace millrace::wire
