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
    payload_replies_.push_back({.parcel = {.kind = Parcel::Kind::replies},
                                .payload = std::shared_ptr<std::byte[]>(new std::byte[capacity]),
                                .capacity = capacity});
    undelivered_.push_back(reply.position);
  }
  Replies& replies = payload_replies_.back();
  undelivered_.back() = std::min(undelivered_.back(), reply.position);
  reply.offset = std::exchange(replies.size, replies.size + reply.bytes);
  replies.parcel.pieces.push_back(reply);
  return replies.payload.get() + reply.offset;
}

void RankLink::reply(Piece request, bool staged, const Block* block, const Route::Arrival& arrival) {
  if (block == nullptr) {
    staged_replies_.pieces.push_back(
        {.position = request.position, .fingerprint = request.fingerprint, .segment = request.segment});
  } else if (staged) {
    block->gather(arrival, staging->use({.begin = request.offset, .end = request.offset + request.bytes}));
    staged_replies_.pieces.push_back(request);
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
    give_back(each.parcel.pieces);
    crowded = false;
    release_.parcels.push_back(each.parcel.number);
    return true;
  });
}

std::vector<Message> RankLink::take_messages() {
  std::vector<Message> messages;
  if (!release_.parcels.empty()) {
    messages.push_back({.body = std::exchange(release_, {})});
  }
  if (!staged_replies_.pieces.empty()) {
    if (staging) {
      give_back(staged_replies_.pieces);
    }
    messages.push_back(
        {.body = std::exchange(staged_replies_, {.kind = Parcel::Kind::replies, .staged = true})});
  }
  for (Replies& replies : std::exchange(payload_replies_, {})) {
    messages.push_back(
        {.job = {},
         .body = std::move(replies.parcel),
         .payload = {.view = {replies.payload.get(), replies.size}, .owner = replies.payload}});
  }
  return messages;
}

std::optional<Position> RankLink::first_undelivered() const {
  return undelivered_.empty() ? std::nullopt : std::optional(std::ranges::min(undelivered_));
}

}  // namespace millrace::server
