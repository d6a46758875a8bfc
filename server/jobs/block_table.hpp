// The blocks of one job on one aggregator, and the pieces that go into and out of them.
#pragma once

#include <map>
#include <set>

#include "server/jobs/call_log.hpp"
#include "server/jobs/rank_link.hpp"

namespace millrace::server {

// A block is made when there is credit for it, and lives until it is stored or all its requests are answered.
// Staged values stay in the rank's staging until their step is over, unless the rank needs the room.
// The positions keep the order executed() <= stepped() <= granted().
class BlockTable {
 public:
  BlockTable(std::uint32_t aggregator, const CallLog& log, proto::Arena& arena)
      : aggregator_(aggregator), log_(&log), arena_(&arena) {}

  void add_route(proto::DecompositionId id, std::shared_ptr<const Route> route) {
    routes_[id] = std::move(route);
  }
  void remove_route(proto::DecompositionId id) { routes_.erase(id); }

  // A parcel that comes before its credit waits for grant(). Both functions throw, naming the rank, if a
  // piece fits no block.
  void receive(std::uint32_t rank, wire::Parcel parcel, proto::Bytes payload,
               std::shared_ptr<SharedStaging> staging);
  void grant(proto::Position limit);

  // From now on, no piece is taken.
  void freeze() { frozen_ = true; }

  // Returns the next position if all input for `position` has arrived. `position` must have credit.
  std::optional<proto::Position> after_complete(proto::Position position);
  std::optional<std::uint32_t> awaited_rank(proto::Position position) const;

  // Gives the next call, or its rounds before `limit`, to a step. The run is empty unless it is a transfer.
  BlockRun step(proto::Position limit);

  // The staging buffers that the blocks of a step may point into.
  std::vector<std::shared_ptr<SharedStaging>> lenders() const;

  // A step is over. `failed_reads` is ascending. Throws if a rank asked for values outside its staging.
  void finish_step(proto::Position limit, const std::vector<std::uint64_t>& failed_reads);

  void delivered(std::uint32_t rank);  // the rank has acknowledged its oldest payload of replies

  // The replies and releases to send, each with the rank that it is for.
  std::vector<std::pair<std::uint32_t, proto::Message>> take_messages();

  proto::Position granted() const { return granted_; }
  proto::Position stepped() const { return stepped_; }
  proto::Position executed() const { return executed_; }
  proto::Position retired() const;                // the memory of all earlier positions is free
  std::uint64_t bytes() const { return bytes_; }  // the size of all blocks, here or in staging

 private:
  struct Request {
    std::uint32_t rank;
    proto::Piece piece;
    bool staged;
    bool has_lent_room;
    const Route::Arrival* arrival;
  };
  struct Entry {
    std::shared_ptr<Block> block;
    std::vector<Request> requests;  // not yet answered
    bool failed = false;
  };
  using Entries = std::map<proto::Position, Entry>;

  const std::shared_ptr<const Route>& route_of(const wire::Transfer& transfer) const;
  Entries::iterator entry_at(proto::Position position);
  void erase(Entries::iterator entry);
  void take_waiting(std::uint32_t rank);
  void take(std::uint32_t rank, RankLink& link, ArrivedParcel& arrived, const proto::Piece& piece);
  void take_request(std::uint32_t rank, RankLink& link, Entries::iterator entry, bool staged,
                    const proto::Piece& piece);
  void spill(std::uint32_t rank, RankLink& link, ArrivedParcel& arrived);
  void spill(std::uint32_t rank, RankLink& link);
  void answer(Entries::iterator entry);

  std::uint32_t aggregator_;
  const CallLog* log_;
  proto::Arena* arena_;
  std::map<proto::DecompositionId, std::shared_ptr<const Route>> routes_;
  Entries entries_;
  std::uint64_t bytes_ = 0;
  std::map<std::uint32_t, RankLink> links_;
  std::set<std::uint32_t> waiting_;        // ranks with parcels that wait for credit
  std::set<std::uint32_t> lending_;        // ranks whose staging some block points into
  std::set<std::uint32_t> with_messages_;  // ranks for which there may be messages
  std::set<std::uint32_t> undelivered_;    // ranks that have not acknowledged a payload
  proto::Position granted_;
  proto::Position stepped_;
  proto::Position executed_;
  bool frozen_ = false;
};

}  // namespace millrace::server
