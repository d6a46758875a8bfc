// Groups a rank's pieces into parcels for the aggregators, and holds their staging until it may be reused.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "proto/base/arena.hpp"
#include "proto/wire/messages.hpp"

namespace millrace::client {

struct Outgoing {
  std::uint32_t aggregator;
  proto::Message message;  // for a Hello, JobLinks opens a connection and fills in the other fields
};

// The values of a piece of a write, or the request for a piece of a read.
struct StagedPiece {
  proto::Piece piece;  // with its offset in staging
  proto::DecompositionId decomposition{};
  std::uint32_t owner = 0;
  bool reading = false;
  proto::Arena::Buffer buffer;
  bool in_staging = false;  // otherwise its values travel through the socket
};

// The staging outlives the sockets. Room outside it may not, so a payload there keeps it.
inline proto::Bytes payload_in(const proto::Arena::Buffer& room, std::size_t bytes, bool in_staging) {
  return {.view = {room.get(), bytes}, .owner = in_staging ? nullptr : room};
}

// Pieces are sent in (call, round, owner) order, and those that may go to one aggregator travel as one
// parcel. Values that travel as a payload wait for credit. Values in shared staging take none of the
// aggregator's memory, so they need not wait.
class PieceQueue {
 public:
  PieceQueue(proto::JobId job, std::uint32_t rank, std::uint32_t home, bool home_is_shared,
             std::uint64_t staging);

  // A route says where a decomposition's pieces go: to their owners (box) or to the home (subset). The pieces
  // wait until choose_route() has brought the server's choice.
  void add_route(proto::DecompositionId id, std::vector<std::uint32_t> owners);
  bool has_route(proto::DecompositionId id) const { return routes_.contains(id); }
  void choose_route(proto::DecompositionId id, bool subset, std::vector<Outgoing>& outgoing);
  void free_route(proto::DecompositionId id, std::uint64_t call) { freed_.emplace_back(call, id); }

  void push(StagedPiece staged);
  void drop_unsent();
  void drop_values();  // no aggregator will read them any more

  // Keeps the staging of each put or get, which may be null, until that is answered.
  void begin_access(proto::Arena::Buffer room) { accesses_.push_back(std::move(room)); }
  void end_access() { accesses_.pop_front(); }
  bool shares_with_home() const { return peers_.at(home_).shared.value_or(false); }

  // Appends to `outgoing` the pieces of the first `calls` calls that may be sent now. Returns the position of
  // the next piece if that waits for credit.
  std::optional<proto::Position> send(proto::Position credit, std::uint64_t executed, std::uint64_t calls,
                                      std::vector<Outgoing>& outgoing);

  // Asks the aggregators that hold pieces in this rank's staging to copy them. With `everyone`, every
  // aggregator is asked, and its answer acknowledges all earlier parcels.
  void ask_spill(bool everyone, std::vector<Outgoing>& outgoing);

  // Tells the aggregators that hold pieces in this rank's staging that it is full, unless they know already.
  void tell_crowded(std::vector<Outgoing>& outgoing);

  // Events from an aggregator.
  void on_hello_reply(std::uint32_t aggregator, bool shared) { peers_.at(aggregator).shared = shared; }
  // Has every aggregator acknowledge the parcels so far, and acknowledges its replies.
  void send_last_parcels(std::vector<Outgoing>& outgoing);

  void delivered(std::uint32_t aggregator, std::size_t parcels);
  void released(std::uint32_t aggregator, const wire::Release& release);
  void answered(std::uint32_t aggregator, std::size_t requests) {
    peers_.at(aggregator).requests -= requests;
  }

  bool empty() const { return queue_.empty(); }
  std::uint64_t bytes() const { return bytes_; }  // of the values that have not been sent
  bool delivered() const;                         // every parcel has been acknowledged
  bool holds_values() const;                      // values of writes or accesses still occupy staging
  bool has_accesses() const { return !accesses_.empty(); }
  bool awaits_replies() const;
  bool awaits(std::uint32_t aggregator) const;  // the aggregator owes this rank replies or a release

 private:
  using Buffers = std::vector<proto::Arena::Buffer>;

  struct Peer {
    std::optional<bool> shared;                       // it maps our staging; unknown until its HelloReply
    std::deque<proto::Arena::Buffer> unacknowledged;  // for each parcel, its payload if that lies in staging
    std::map<std::uint64_t, Buffers> unreleased;      // staging that it has yet to release, by parcel
    std::uint64_t parcels = 0;
    std::uint64_t spilled = 0;  // a spill has been requested for the parcels before this number
    bool told_crowded = false;  // it has heard that staging is full, since its last parcel or release
    std::size_t requests = 0;   // not yet answered
  };
  struct Destinations {
    std::vector<std::uint32_t> owners;
    std::optional<bool> subset;
  };
  struct OpenParcel {
    wire::Parcel parcel;
    std::string payload;
    std::uint64_t staged_bytes = 0;
  };

  void add_to_parcel(std::uint32_t aggregator, StagedPiece staged, std::vector<Outgoing>& outgoing);
  wire::Parcel& add_parcel(std::uint32_t aggregator, std::vector<Outgoing>& outgoing,
                           proto::Bytes payload = {});
  void close_parcel(std::uint32_t aggregator, std::vector<Outgoing>& outgoing);

  proto::JobId job_;
  std::uint32_t rank_;
  std::uint32_t home_;
  std::uint64_t most_staged_bytes_;  // the limit for one parcel, because its staging is released as a whole
  std::deque<StagedPiece> queue_;
  std::uint64_t bytes_ = 0;
  std::deque<proto::Arena::Buffer> accesses_;
  std::map<std::uint32_t, Peer> peers_;
  std::map<std::uint32_t, OpenParcel> open_parcels_;  // by aggregator; empty outside send()
  std::map<proto::DecompositionId, Destinations> routes_;
  std::deque<std::pair<std::uint64_t, proto::DecompositionId>> freed_;  // with the calls that free them
};

}  // namespace millrace::client
