#include "clientlib/core/reading/fetch.hpp"

#include <utility>

#include "clientlib/core/transfers.hpp"

namespace millrace::detail {

using client::Membership;
using client::Outbox;

Fetch::Fetch(const wire::Transfer& call, const DecompositionState& map)
    : call_(call), map_(map), stamp_(map.job->call(call)) {
  map.job->membership().with_outbox(
      [&](Outbox& outbox) { result_ = outbox.reads().expect(stamp_.call, map.segments.size()); });
}

// Returns whether all pieces are requested. If the staging has no room and waiting would bring none, a piece
// is requested without room, and its values come through the socket.
bool Fetch::request(Outbox& outbox, Room kind) {
  client::Staging& staging = map_.job->membership().staging();
  for (; requested_ < map_.segments.size(); ++requested_) {
    const proto::Segment& segment = map_.segments[requested_].segment;
    const std::size_t bytes = bytes_of(segment, call_);
    const std::uint32_t owner = owner_of(call_, map_, segment);
    proto::Arena::Buffer room =
        kind == Room::in_cache ? staging.try_cache_room(bytes, owner) : staging.try_room(bytes, owner);
    const bool will_unpack = kind == Room::until_unpacked && unpacked_ < requested_;
    if (!room && (will_unpack || outbox.pieces().holds_values())) {
      outbox.note_staging_full();
      return false;
    }
    outbox.stage(piece_of(call_, stamp_, map_, segment, std::move(room)));
  }
  return true;
}

std::shared_ptr<const client::ReadResult> Fetch::request_all() {
  map_.job->membership().wait([&](Outbox& outbox) { return request(outbox, Room::in_cache); },
                              Membership::Awaited::staging);
  return result_;
}

std::optional<Error> Fetch::receive(const std::function<void(Replies)>& unpack) {
  for (bool over = false; !over;) {
    std::vector<client::ReadResult::Reply> replies;
    map_.job->membership().wait(
        [&](Outbox& outbox) {
          request(outbox, Room::until_unpacked);
          replies = std::exchange(result_->replies, {});
          over = result_->over;
          return over || !replies.empty();
        },
        requested_ == map_.segments.size() ? Membership::Awaited::result
                                           : Membership::Awaited::result_with_staging);
    unpack(replies);
    unpacked_ += replies.size();
  }
  return result_->failure;
}

}  // namespace millrace::detail
