// A rank's pieces on their way to the aggregators, and the staging that they hold meanwhile.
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
  proto::Message message;  // a Hello opens a connection; the transport completes it
};

// The values of a piece of a write, or the request for a piece of a read.
struct StagedPiece {
  proto::Piece piece;  // with its offset in staging
  proto::DecompositionId decomposition{};
  std::uint32_t owner = 0;
  bool reading = false;
  proto::Arena::Buffer buffer;  // a request without one is answered through the socket
};

// Pieces leave in (call, round, owner) order, all that may go to one aggregator as one batch. Values that
// travel as a payload wait for credit. Those in shared staging cost the aggregator no memory, and do not.
class PieceQueue {
 public:
  PieceQueue(proto::JobId job, std::uint32_t rank, std::uint32_t home, bool home_is_shared,
             std::uint64_t staging);

  // A decomposition is used once the server has chosen its rearranger.
  void add_route(proto::DecompositionId id, std::vector<std::uint32_t> owners);
  bool has_route(proto::DecompositionId id) const { return routes_.contains(id); }
  void choose_route(proto::DecompositionId id, bool subset, std::vector<Outgoing>& outgoing);
  void free_route(proto::DecompositionId id, std::uint64_t call) { freed_.emplace_back(call, id); }

  void push(StagedPiece staged);
  void clear() { queue_.clear(); }

  // Sends the pieces of the first `calls` calls that may go. Returns a position that waits for credit.
  std::optional<proto::Position> send(const proto::Credit& credit, std::uint64_t calls,
                                      std::vector<Outgoing>& outgoing);

  // Asks the aggregators to copy what they have in this rank's staging. With `everyone`, all are asked, and
  // so acknowledge all that went before.
  void ask_spill(bool everyone, std::vector<Outgoing>& outgoing);

  // Tells those who have borrowed staging that it is full, unless that is no news to them.
  void tell_crowded(std::vector<Outgoing>& outgoing);

  // From an aggregator.
  void attached(std::uint32_t aggregator, bool shared) { peers_.at(aggregator).shared = shared; }
  void delivered(std::uint32_t aggregator, std::size_t batches);
  void released(std::uint32_t aggregator, const proto::Release& release);
  void answered(std::uint32_t aggregator, std::size_t requests) {
    peers_.at(aggregator).requests -= requests;
  }

  bool empty() const { return queue_.empty(); }
  std::uint64_t bytes() const { return bytes_; }  // of the values that have not been sent
  bool delivered() const;                         // every batch has been acknowledged
  bool holds_values() const;                      // of writes, in staging
  bool awaits_replies() const;
  bool awaits(std::uint32_t aggregator) const;  // it owes replies or a release

 private:
  using Buffers = std::vector<proto::Arena::Buffer>;

  struct Peer {
    std::optional<bool> shared;                       // unknown until it answers
    std::deque<proto::Arena::Buffer> unacknowledged;  // for each batch, its payload if that lies in staging
    std::map<std::uint64_t, Buffers> lent;            // by the number of their batch
    std::uint64_t batches = 0;
    std::uint64_t spilled = 0;  // the batches before this have been asked for
    bool told_crowded = false;  // since its last batch or release
    std::size_t requests = 0;   // not yet answered
  };
  struct Route {
    std::vector<std::uint32_t> owners;
    std::optional<bool> subset;
  };
  struct OpenBatch {
    proto::Batch batch;
    std::string payload;
    std::uint64_t lent_bytes = 0;
  };

  void add(std::uint32_t aggregator, StagedPiece staged, std::vector<Outgoing>& outgoing);
  void close_batch(std::uint32_t aggregator, std::vector<Outgoing>& outgoing);

  proto::JobId job_;
  std::uint32_t rank_;
  std::uint32_t home_;
  std::uint64_t most_lent_bytes_;  // in one batch, whose staging is released as a whole
  std::deque<StagedPiece> queue_;
  std::uint64_t bytes_ = 0;
  std::map<std::uint32_t, Peer> peers_;
  std::map<std::uint32_t, OpenBatch> open_;  // within send()
  std::map<proto::DecompositionId, Route> routes_;
  std::deque<std::pair<std::uint64_t, proto::DecompositionId>> freed_;  // with the calls that free them
};

}  // namespace millrace::client
