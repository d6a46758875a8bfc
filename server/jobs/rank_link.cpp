#include "server/jobs/rank_link.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "proto/base/limits.hpp"

namespace millrace::server {
namespace {

using namespace proto;

constexpr std::size_t shared_payload_bytes = 128U << 10;  // smaller replies travel together

}  // namespace

void RankLink::add_to_payload(Piece reply, const Bytes& values) {
  const std::size_t bytes = values.view.size();
  const bool travels_alone = bytes >= limits::least_own_payload_bytes;
  if (travels_alone) {
    payload_replies_.push_back({.payload = values});
  } else if (payload_replies_.empty() || payload_replies_.back().spare.size() < bytes) {
    const std::shared_ptr<std::byte[]> memory(new std::byte[shared_payload_bytes]);
    payload_replies_.push_back({.payload = {.view = {memory.get(), 0}, .owner = memory},
                                .spare = {memory.get(), shared_payload_bytes}});
  }
  Replies& replies = payload_replies_.back();
  if (replies.parcel.pieces().empty()) {
    undelivered_.push_back(reply.position);
  }
  undelivered_.back() = std::min(undelivered_.back(), reply.position);
  reply.offset = travels_alone ? 0 : replies.payload.view.size();
  add_piece(replies.parcel, reply);
  if (!travels_alone) {
    std::memcpy(replies.spare.data(), values.view.data(), bytes);
    replies.spare = replies.spare.subspan(bytes);
    replies.payload.view = {replies.payload.view.data(), reply.offset + bytes};
  }
}

void RankLink::reply(Piece request, bool staged, const Bytes& values) {
  if (!staged) {
    add_to_payload(request, values);
    return;
  }
  std::memcpy(staging->use({.begin = request.offset, .end = request.offset + request.bytes}),
              values.view.data(), request.bytes);
  reply_in_room(request);
}

void RankLink::refuse(const Piece& request, bool staged) {
  if (staged) {
    give_back({&request, 1});
  }
  add_piece(staged_replies_,
            {.position = request.position, .fingerprint = request.fingerprint, .segment = request.segment});
}

// Neighbouring pieces are given back as one range.
void RankLink::give_back(std::span<const Piece> pieces) {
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

// A parcel's last piece may be stored long after its first.
void RankLink::give_back_before(Position executed, ArrivedParcel& arrived) {
  const auto held = std::span(arrived.pieces).first(arrived.taken).subspan(arrived.given_back);
  const auto stored =
      std::ranges::partition_point(held, [&](const Piece& each) { return each.position < executed; });
  if (stored != held.begin() && arrived.parcel.staged() && arrived.parcel.kind() == wire::Parcel::WRITTEN) {
    give_back({held.begin(), stored});
    arrived.given_back += stored - held.begin();
  }
}

void RankLink::release_before(Position executed) {
  if (!waiting.empty()) {
    give_back_before(executed, waiting.front());
  }
  std::erase_if(lent, [&](const ArrivedParcel& each) {
    if (each.lent_until >= executed) {
      return false;
    }
    give_back(std::span(each.pieces).subspan(each.given_back));
    crowded = false;
    release_.add_parcels(each.parcel.number());
    return true;
  });
  if (!lent.empty()) {
    give_back_before(executed, lent.front());
  }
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
    add_replies(std::move(replies.parcel), std::move(replies.payload));
  }
  return messages;
}

std::optional<Position> RankLink::first_undelivered() const {
  return undelivered_.empty() ? std::nullopt : std::optional(std::ranges::min(undelivered_));
}

}  // namespace millrace::server
