#include "server/rearrange/block.hpp"

#include <algorithm>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/model/elements.hpp"

namespace millrace::server {

using namespace proto;

Block::Block(std::shared_ptr<const wire::Call> call, std::shared_ptr<const Route> route, std::uint32_t round,
             Arena& arena)
    : call_(std::move(call)),
      route_(std::move(route)),
      round_(round),
      plan_(&route_->round(round)),
      width_(size_of(stored_type(transfer()))),
      buffer_elements_(route_->buffer_elements(round)),
      arena_(&arena),
      buffer_(!reading() && plan_->relay_elements > 0 ? arena.allocate(bytes()) : nullptr),
      seen_(plan_->senders.size()),
      missing_(seen_.size()) {
  if (reading()) {
    rooms_.resize(plan_->segments.size());
    return;
  }
  pieces_.resize(plan_->segments.size());
  for (const auto& [segment, at] : plan_->relayed) {
    pieces_[segment] = buffer() + at * width_;
  }
}

bool Block::borrow_room(const Route::Arrival& arrival, std::byte* room) {
  if (arrival.segment) {
    rooms_[*arrival.segment] = room;
  }
  return arrival.segment.has_value();
}

// The pieces that come straight from here lie in the order of their segments, as Arrival::at counts them.
void Block::begin_step() {
  if (!reading()) {
    return;
  }
  if (plan_->relay_elements > 0) {
    buffer_ = arena_->allocate(bytes());
  }
  const std::size_t element_bytes = width_ * records_in(transfer());
  auto relayed = plan_->relayed.begin();
  std::uint64_t at = 0;
  for (std::uint32_t segment = 0; segment < rooms_.size(); ++segment) {
    if (relayed != plan_->relayed.end() && relayed->segment == segment) {
      rooms_[segment] = buffer() + relayed++->at * width_;
      continue;
    }
    if (rooms_[segment] == nullptr) {
      replies_ = replies_ ? replies_ : arena_->allocate(plan_->direct_elements * element_bytes);
      rooms_[segment] = replies_.get() + at * element_bytes;
    }
    at += plan_->segments[segment]->cells.size();
  }
}

const Route::Arrival& Block::note(std::uint32_t rank, const Piece& piece) {
  const Route::Arrival* arrival = route_->arrival(rank, piece.segment);
  if (arrival == nullptr || arrival->round != round_ || seen_[arrival->ordinal] ||
      piece.bytes != arrival->elements * width_ * records_in(transfer())) {
    fail(ErrorCode::connection, "a piece of the ", describe(*call_), " does not match its map");
  }
  seen_[arrival->ordinal] = true;
  --missing_;
  return *arrival;
}

bool Block::borrow(const Route::Arrival& arrival, const std::byte* values) {
  if (!arrival.segment || !plan_->winners.empty()) {
    copy(arrival, values);
    return false;
  }
  pieces_[*arrival.segment] = values;
  return true;
}

void Block::copy_winners(std::uint32_t segment, const std::byte* values) {
  const WinningPart& part = plan_->winners[segment];
  std::byte* const target = buffer() + part.at * width_;
  part.elements.gather(values, target, width_);
  pieces_[segment] = target;
}

void Block::take_relayed() {
  if (!plan_->winners.empty()) {
    for (const auto& [segment, at] : plan_->relayed) {
      copy_winners(segment, buffer() + at * width_);
    }
  }
}

void Block::copy(const Route::Arrival& arrival, const std::byte* values) {
  if (route_->overlap()) {
    return;  // the write will be refused, and its pieces together may be larger than the block
  }
  if (!buffer_) {
    buffer_ = arena_->allocate(bytes());
    for (const auto& [earlier, payload] : std::exchange(payloads_, {})) {  // the credit does not cover both
      copy(*earlier, pieces_[*earlier->segment]);
    }
  }
  if (arrival.segment && !plan_->winners.empty()) {
    copy_winners(*arrival.segment, values);
    return;
  }
  std::byte* const target = buffer() + arrival.at * width_;
  copy_streaming(target, values, arrival.elements * width_);
  end_streaming();
  if (arrival.segment) {
    pieces_[*arrival.segment] = target;
  }
}

void Block::receive(const Route::Arrival& arrival, const std::byte* values, const Bytes& payload) {
  const bool may_keep = !buffer_ && plan_->has_own_payloads(width_) && !route_->overlap() &&
                        payload.view.size() == arrival.elements * width_;
  std::shared_ptr<const void> kept =
      may_keep ? arena_->try_adopt(payload.owner, payload.view.size()) : nullptr;
  if (kept) {
    payloads_.emplace_back(&arrival, std::move(kept));
    borrow(arrival, values);
  } else {
    copy(arrival, values);
  }
}

void Block::assemble(std::uint64_t first, std::uint64_t count, std::byte* target) const {
  if (plan_->holes) {
    fill_with({target, count * width_}, transfer().fill());
  }
  const std::uint64_t begin = first - elements().begin;
  for (std::size_t i = 0; i < pieces_.size(); ++i) {
    plan_->written_cells(i).scatter_within({.begin = begin, .end = begin + count}, pieces_[i], target,
                                           width_);
  }
}

void Block::distribute(std::uint64_t first, std::uint64_t count, const std::byte* values) const {
  const Range all = elements();
  const std::uint64_t record = (first - all.begin) / all.size();
  const std::uint64_t begin = (first - all.begin) % all.size();
  for (std::size_t i = 0; i < rooms_.size(); ++i) {
    const Selection& cells = plan_->segments[i]->cells;
    cells.gather_within({.begin = begin, .end = begin + count}, values,
                        rooms_[i] + record * cells.size() * width_, width_,
                        transfer().ahead() ? Stores::streaming : Stores::cached);
  }
}

Bytes Block::packed(const Route::Arrival& arrival) const {
  const Arena::Buffer& memory = arrival.segment ? replies_ : buffer_;
  const std::size_t element_bytes = width_ * records_in(transfer());
  return {.view = {memory.get() + arrival.at * element_bytes, arrival.elements * element_bytes},
          .owner = memory};
}

std::uint64_t Block::count_out_of_range() const {
  const Type from = stored_type(transfer());
  const Type to = read_type(transfer());
  std::uint64_t out_of_range = 0;
  std::vector<std::byte> converted;
  for (std::size_t i = 0; i < rooms_.size(); ++i) {
    const std::uint64_t count = plan_->segments[i]->cells.size() * records_in(transfer());
    converted.resize(count * size_of(to));
    out_of_range += convert(from, rooms_[i], to, converted.data(), count, default_fill(to));
  }
  return out_of_range;
}

std::optional<std::uint32_t> Block::awaited_rank() const {
  const auto unseen = std::find(seen_.begin(), seen_.end(), false);
  return unseen == seen_.end() ? std::nullopt : std::optional(plan_->senders[unseen - seen_.begin()]);
}

}  // namespace millrace::server
