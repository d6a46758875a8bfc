// The parcels that are under way between one rank and one aggregator.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "proto/wire/messages.hpp"
#include "server/rearrange/block.hpp"
#include "server/transport/shared_staging.hpp"

namespace millrace::server {

struct ArrivedParcel {
  wire::Parcel parcel;
  std::vector<proto::Piece> pieces;
  proto::Bytes payload;
  std::size_t taken = 0;                      // how many of its pieces have been given to their blocks
  std::size_t given_back = 0;                 // how many of those need their pages no more
  std::optional<proto::Position> lent_until;  // the last block that points into its staged values
  bool spilled = false;                       // its values are copied, and not borrowed
};

struct RankLink {
  std::shared_ptr<SharedStaging> staging;  // null if the rank shares none
  std::deque<ArrivedParcel> waiting;       // parcels with pieces that have no credit yet
  std::deque<ArrivedParcel> lent;          // parcels whose pieces are all taken, but not yet released
  bool crowded = false;                    // the rank reported full staging, and has got none back since

  // Each answers a request: with values for its room in staging or for a payload, with those that are in its
  // room already, or with none.
  void reply(proto::Piece request, bool staged, const proto::Bytes& values);
  void reply_in_room(const proto::Piece& request) { proto::add_piece(staged_replies_, request); }
  void refuse(const proto::Piece& request, bool staged);

  // Moves the parcels that only blocks before `executed` needed from `lent` into the next Release.
  void release_before(proto::Position executed);

  // The replies and releases to send. The caller fills in their job.
  std::vector<proto::Message> take_messages();

  // A reply that travels as a payload counts towards its block's credit until it is delivered.
  void delivered() { undelivered_.pop_front(); }
  std::optional<proto::Position> first_undelivered() const;

 private:
  struct Replies {
    wire::Parcel parcel;
    proto::Bytes payload;
    std::span<std::byte> spare;  // the memory after the payload, for further small replies
  };

  void add_to_payload(proto::Piece reply, const proto::Bytes& values);
  void give_back(std::span<const proto::Piece> pieces);
  void give_back_before(proto::Position executed, ArrivedParcel& arrived);

  wire::Parcel staged_replies_;
  std::vector<Replies> payload_replies_;
  std::deque<proto::Position> undelivered_;  // the first block of each payload
  wire::Release release_;
};

}  // namespace millrace::server
