// One round of one transfer on one aggregator: its block of the record, and the pieces that make it up.
#pragma once

#include <memory>
#include <vector>

#include "proto/base/arena.hpp"
#include "proto/wire/messages.hpp"
#include "server/rearrange/layout.hpp"
#include "server/rearrange/route.hpp"

namespace millrace::server {

// A block need not exist as a whole: its pieces stay packed, in the ranks' staging or in copies here, and
// storage assembles or distributes a part at a time. A read that is made ahead may have several whole
// records, whose elements are numbered on from one record to the next.
//
// The network thread prepares the block, the MPI thread uses its values during the step, and afterwards the
// network thread answers a read's requests from it.
class Block final : public Pieces {
 public:
  Block(std::shared_ptr<const wire::Call> call, std::shared_ptr<const Route> route, std::uint32_t round,
        proto::Arena& arena);

  // Notes that a piece, or the request for one, has come. Throws if the map has no such piece.
  const Route::Arrival& note(std::uint32_t rank, const proto::Piece& piece);

  // Each takes the values of one piece of a write. borrow() keeps only the pointer if it can, and then
  // returns true: the values must last until the step is over, or until copy() is called for the same piece.
  bool borrow(const Route::Arrival& arrival, const std::byte* values);
  void copy(const Route::Arrival& arrival, const std::byte* values);

  // Takes a piece that came in `payload`. If the block needs no buffer for any piece, it keeps the payload.
  void receive(const Route::Arrival& arrival, const std::byte* values, const proto::Bytes& payload);

  // For a write: call it once the pieces that travel through other aggregators are in the buffer.
  void take_relayed();

  // For a read, before its step: the piece is to go straight to `room`, which must last until the step is
  // over. Returns false for a piece of another aggregator's block, which cannot.
  bool borrow_room(const Route::Arrival& arrival, std::byte* room);

  // Allocates the memory for a read's other pieces. Doing that only now keeps few pages in use, and reuses
  // pages already touched.
  void begin_step();

  void assemble(std::uint64_t first, std::uint64_t count, std::byte* target) const override;
  void distribute(std::uint64_t first, std::uint64_t count, const std::byte* values) const override;

  // After the step of a read: the values of a piece that has no borrowed room.
  proto::Bytes packed(const Route::Arrival& arrival) const;

  // How many of the values that the ranks asked for do not fit the type that they read as.
  std::uint64_t count_out_of_range() const;

  bool reading() const { return transfer().has_read_as(); }
  bool complete() const { return missing_ == 0; }  // every piece, or request, has come
  std::optional<std::uint32_t> awaited_rank() const;
  std::size_t width() const { return width_; }
  std::uint64_t fingerprint() const { return call_->fingerprint(); }
  const std::shared_ptr<const Route>& route() const { return route_; }
  const Route::Round& plan() const { return *plan_; }

  proto::Range elements() const { return route_->block(round_); }

  // The size that the block's credit covers, and the buffer of that size. A block that has borrowed every
  // piece may have no buffer.
  std::uint64_t bytes() const { return record_bytes() * proto::records_in(transfer()); }
  std::byte* buffer() const { return buffer_.get(); }

 private:
  void copy_winners(std::uint32_t segment, const std::byte* values);
  std::uint64_t record_bytes() const { return buffer_elements_ * width_; }
  const wire::Transfer& transfer() const { return call_->transfer(); }

  std::shared_ptr<const wire::Call> call_;
  std::shared_ptr<const Route> route_;
  std::uint32_t round_;
  const Route::Round* plan_;
  std::size_t width_;
  std::uint64_t buffer_elements_;
  proto::Arena* arena_;
  proto::Arena::Buffer buffer_;
  std::vector<const std::byte*> pieces_;  // of a write, in the order of the plan's segments
  std::vector<std::pair<const Route::Arrival*, std::shared_ptr<const void>>>
      payloads_;                   // that some of those lie in
  std::vector<std::byte*> rooms_;  // of a read, likewise
  proto::Arena::Buffer replies_;   // for a read's pieces that come straight from here, but have no room
  std::vector<bool> seen_;
  std::size_t missing_;
};

// Consecutive rounds of one transfer.
struct BlockRun {
  std::shared_ptr<const Route> route;
  std::uint32_t first_round = 0;
  std::uint32_t end_round = 0;
  std::vector<std::shared_ptr<Block>> blocks;  // none for a whole record that another aggregator owns

  bool is_last() const { return end_round == route->shares().rounds(); }
};

}  // namespace millrace::server
