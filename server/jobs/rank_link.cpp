#include "server/jobs/rank_link.hpp"

#include <algorithm>
#include <utility>

namespace millrace::server {
namespace {

using namespace proto;

constexpr std::size_t shared_payload_bytes = 128U << 10;  // smaller replies travel together

}  // namespace

std::byte* RankLink::payload_room(Piece& reply) {
  if (payload_replies_.empty() ||
      payload_replies_.back().size + reply.bytes > payload_replies_.back().capacity) {
    const std::size_t capacity = std::max<std::size_t>(reply.bytes, shared_payload_bytes);
    payload_replies_.push_back(
        {.payload = std::shared_ptr<std::byte[]>(new std::byte[capacity]), .capacity = capacity});
    undelivered_.push_back(reply.position);
  }
  Replies& replies = payload_replies_.back();
  undelivered_.back() = std::min(undelivered_.back(), reply.position);
  reply.offset = std::exchange(replies.size, replies.size + reply.bytes);
  add_piece(replies.parcel, reply);
  return replies.payload.get() + reply.offset;
}

void RankLink::reply(Piece request, bool staged, const Block* block, const Route::Arrival& arrival) {
  if (block == nullptr) {
    add_piece(staged_replies_,
              {.position = request.position, .fingerprint = request.fingerprint, .segment = request.segment});
  } else if (staged) {
    block->gather(arrival, staging->use({.begin = request.offset, .end = request.offset + request.bytes}));
    add_piece(staged_replies_, request);
  } else {
    block->gather(arrival, payload_room(request));
  }
}

// Neighbouring pieces are given back as one range.
void RankLink::give_back(const std::vector<Piece>& pieces) {
  constexpr std::uint64_t widest_gap = 64U << 10;
  Range range;
  for (const Piece& piece : pieces) {
    if (piece.offset < range.begin || piece.offset > range.end + widest_gap || range.empty()) {
      staging->done_with(std::exchange(range, {.begin = piece.offset, .end = piece.offset}));
    }
    range.end = std::max(range.end, piece.offset + piece.bytes);
  }
  staging->done_with(range);
}

void RankLink::release_before(Position executed) {
  std::erase_if(lent, [&](const ArrivedParcel& each) {
    if (each.lent_until >= executed) {
      return false;
    }
    give_back(each.pieces);
    crowded = false;
    release_.add_parcels(each.parcel.number());
    return true;
  });
}

std::vector<Message> RankLink::take_messages() {
  std::vector<Message> messages;
  const auto add_replies = [&](wire::Parcel parcel, Bytes payload) {
    parcel.set_kind(wire::Parcel::REPLIES);
    *messages.emplace_back(Message{.payload = std::move(payload)}).body.mutable_parcel() = std::move(parcel);
  };
  if (!release_.parcels().empty()) {
    *messages.emplace_back().body.mutable_release() = std::exchange(release_, {});
  }
  if (!staged_replies_.pieces().empty()) {
    if (staging) {
      give_back(pieces_of(staged_replies_));
    }
    staged_replies_.set_staged(true);
    add_replies(std::exchange(staged_replies_, {}), {});
  }
  for (Replies& replies : std::exchange(payload_replies_, {})) {
    add_replies(std::move(replies.parcel),
                {.view = {replies.payload.get(), replies.size}, .owner = replies.payload});
  }
  return messages;
}

std::optional<Position> RankLink::first_undelivered() const {
  return undelivered_.empty() ? std::nullopt : std::optional(std::ranges::min(undelivered_));
}

}  // namespace millrace::server
