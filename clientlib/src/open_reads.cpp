#include "clientlib/src/open_reads.hpp"

#include <algorithm>
#include <utility>

#include "proto/errors.hpp"

namespace millrace::client {

using proto::Arena;
using proto::Bytes;

OpenReads::Pieces OpenReads::pieces_of(std::uint64_t call) {
  const auto begins_at = [&](std::size_t at) {
    return at < pieces_.size() && pieces_[at].call == call && (at == 0 || pieces_[at - 1].call != call);
  };
  if (!begins_at(found_) && !begins_at(++found_)) {
    found_ = std::ranges::lower_bound(pieces_, call, {}, &Piece::call) - pieces_.begin();
  }
  const auto first = pieces_.begin() + static_cast<std::ptrdiff_t>(found_);
  const bool single = found_ + 1 >= pieces_.size() || first[1].call != call;
  return {first, single ? first + (begins_at(found_) ? 1 : 0)
                        : std::ranges::upper_bound(first, pieces_.end(), call, {}, &Piece::call)};
}

void OpenReads::requested(const proto::Piece& request, Arena::Buffer room) {
  Piece& piece = request.segment == 0 ? pieces_.back() : pieces_.emplace_back();
  const std::span<const std::byte> view(room.get(), room ? request.bytes : 0);
  piece = {request.position.call, State::requested, request.bytes, {view, std::move(room)}};
}

void OpenReads::on_replies(const proto::Batch& batch, const Bytes& payload) {
  for (const proto::Piece& reply : batch.pieces) {
    const Pieces read = pieces_of(reply.position.call);
    Piece* const piece = reply.segment < read.size() ? &read[reply.segment] : nullptr;
    const bool in_payload =
        reply.offset <= payload.view.size() && reply.bytes <= payload.view.size() - reply.offset;
    if (piece == nullptr || piece->state != State::requested ||
        (reply.bytes != 0 &&
         (reply.bytes != piece->bytes || !(batch.staged ? !piece->values.view.empty() : in_payload)))) {
      proto::fail(ErrorCode::connection, "the server sent a piece that this rank did not expect");
    }
    piece->state = State::answered;
    if (reply.bytes == 0) {
      piece->values = {};
    } else if (!batch.staged) {
      // Its room stays taken, so that the payloads in hand count towards the budget.
      piece->values = {payload.view.subspan(reply.offset, reply.bytes),
                       std::make_shared<std::pair<Bytes, Bytes>>(std::move(piece->values), payload)};
    }
  }
  forget_unwanted();
}

bool OpenReads::on_failure(std::uint64_t call, const Error& error) {
  return !pieces_of(call).empty() && failures_.emplace(call, error).second;
}

void OpenReads::on_executed(std::uint64_t calls) {
  executed_ = calls;
  forget_unwanted();
}

void OpenReads::take_replies(std::uint64_t call, std::vector<Reply>& replies) {
  std::uint32_t segment = 0;
  for (Piece& piece : pieces_of(call)) {
    if (piece.state == State::answered) {
      replies.push_back({segment, std::exchange(piece.values, {})});
      piece.state = State::idle;
    }
    ++segment;
  }
}

bool OpenReads::is_over(std::uint64_t call) {
  return call < executed_ && std::ranges::count(pieces_of(call), State::requested, &Piece::state) == 0;
}

std::optional<Error> OpenReads::end(std::uint64_t call) {
  if (!is_over(call)) {
    unwanted_.insert(call);
    return std::nullopt;
  }
  for (Piece& piece : pieces_of(call)) {
    piece = {call, State::ended};
    ++ended_;
  }
  if (ended_ > pieces_.size() / 2) {
    std::erase_if(pieces_, [](const Piece& piece) { return piece.state == State::ended; });
    ended_ = 0;
  }
  const auto failure = failures_.extract(call);
  return failure.empty() ? std::nullopt : std::optional(failure.mapped());
}

void OpenReads::forget_unwanted() {
  while (!unwanted_.empty() && is_over(*unwanted_.begin())) {
    end(unwanted_.extract(unwanted_.begin()).value());
  }
}

}  // namespace millrace::client
