#include "clientlib/core/connection/open_reads.hpp"

#include <utility>

#include "proto/base/errors.hpp"

namespace millrace::client {

using namespace proto;

std::shared_ptr<ReadResult> OpenReads::expect(std::uint64_t call, std::size_t pieces) {
  Read& read = reads_.at(call);
  std::shared_ptr<ReadResult> result = read.result;
  read.unanswered = pieces;
  end_if_over(reads_.find(call));
  return result;
}

void OpenReads::requested(const Piece& request, Arena::Buffer room) {
  reads_.at(request.position.call).rooms.push_back({.buffer = std::move(room), .bytes = request.bytes});
}

void OpenReads::on_replies(const wire::Parcel& parcel, const Bytes& payload) {
  for (const Piece& piece : pieces_of(parcel)) {
    const auto read = reads_.find(piece.position.call);
    Room* const room = read != reads_.end() && piece.segment < read->second.rooms.size()
                           ? &read->second.rooms[piece.segment]
                           : nullptr;
    const bool has_values = room != nullptr && piece.bytes == room->bytes &&
                            (parcel.staged() ? room->buffer != nullptr
                                             : piece.offset <= payload.view.size() &&
                                                   piece.bytes <= payload.view.size() - piece.offset);
    if (room == nullptr || room->bytes == 0 || (piece.bytes != 0 && !has_values)) {
      fail(ErrorCode::connection, "the server sent a piece that this rank did not expect");
    }
    Bytes values;
    if (has_values) {
      values = parcel.staged()
                   ? Bytes{.view = {room->buffer.get(), piece.bytes}}
                   : Bytes{.view = payload.view.subspan(piece.offset, piece.bytes), .owner = payload.owner};
    }
    read->second.result->replies.push_back(
        {.segment = piece.segment, .values = std::move(values), .room = std::exchange(*room, {}).buffer});
    --read->second.unanswered.value();
    end_if_over(read);
  }
}

bool OpenReads::on_failure(std::uint64_t call, const Error& error) {
  const auto read = reads_.find(call);
  if (read != reads_.end()) {
    read->second.result->failure = error;
  }
  return read != reads_.end();
}

void OpenReads::on_executed(std::uint64_t calls) {
  auto read = reads_.lower_bound(std::exchange(executed_, calls));
  while (read != reads_.end() && read->first < calls) {
    end_if_over(read++);
  }
}

void OpenReads::end_if_over(Reads::iterator read) {
  if (read->first < executed_ && read->second.unanswered == 0U) {
    read->second.result->over = true;
    reads_.erase(read);
  }
}

}  // namespace millrace::client
