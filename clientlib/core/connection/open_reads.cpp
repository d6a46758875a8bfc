#include "clientlib/core/connection/open_reads.hpp"

#include "proto/base/errors.hpp"

namespace millrace::client {

using namespace proto;

void OpenReads::requested(const Piece& request, Arena::Buffer room) {
  Read& read = reads_.at(request.position.call);
  read.rooms.push_back({.buffer = std::move(room), .bytes = request.bytes});
  ++read.unanswered;
}

void OpenReads::on_replies(const Parcel& parcel, const Bytes& payload) {
  for (const Piece& piece : parcel.pieces) {
    const auto read = reads_.find(piece.position.call);
    Room* const room = read != reads_.end() && piece.segment < read->second.rooms.size()
                           ? &read->second.rooms[piece.segment]
                           : nullptr;
    const bool has_values = room != nullptr && piece.bytes == room->bytes &&
                            (parcel.staged ? room->buffer != nullptr
                                           : piece.offset <= payload.view.size() &&
                                                 piece.bytes <= payload.view.size() - piece.offset);
    if (room == nullptr || room->bytes == 0 || (piece.bytes != 0 && !has_values)) {
      fail(ErrorCode::connection, "the server sent a piece that this rank did not expect");
    }
    Bytes values;
    if (has_values) {
      values = parcel.staged
                   ? Bytes{.view = {room->buffer.get(), piece.bytes}}
                   : Bytes{.view = payload.view.subspan(piece.offset, piece.bytes), .owner = payload.owner};
    }
    read->second.replies.push_back(
        {.segment = piece.segment, .values = std::move(values), .room = std::exchange(*room, {}).buffer});
    --read->second.unanswered;
  }
  forget_unwanted();
}

bool OpenReads::on_failure(std::uint64_t call, const Error& error) {
  const auto read = reads_.find(call);
  if (read != reads_.end()) {
    read->second.failure = error;
  }
  return read != reads_.end();
}

void OpenReads::on_executed(std::uint64_t calls) {
  executed_ = calls;
  forget_unwanted();
}

std::optional<Error> OpenReads::end(std::uint64_t call) {
  if (is_over(call)) {
    return std::move(reads_.extract(call).mapped().failure);
  }
  unwanted_.insert(call);
  return std::nullopt;
}

void OpenReads::forget_unwanted() {
  while (!unwanted_.empty() && is_over(*unwanted_.begin())) {
    reads_.erase(unwanted_.extract(unwanted_.begin()).value());
  }
}

}  // namespace millrace::client
