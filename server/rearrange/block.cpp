#include "server/rearrange/block.hpp"

#include <algorithm>
#include <cstring>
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
  if (!reading()) {
    pieces_.resize(plan_->segments.size());
    for (const auto& [segment, at] : plan_->relayed) {
      pieces_[segment] = buffer() + at * width_;
    }
  }
}

void Block::begin_step() {
  if (reading()) {
    buffer_ = arena_->allocate(bytes());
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
  }
  if (arrival.segment && !plan_->winners.empty()) {
    copy_winners(*arrival.segment, values);
    return;
  }
  std::byte* const target = buffer() + arrival.at * width_;
  std::memcpy(target, values, arrival.elements * width_);
  if (arrival.segment) {
    pieces_[*arrival.segment] = target;
  }
}

void Block::assemble(std::uint64_t first, std::uint64_t count, std::byte* target) const {
  if (plan_->holes) {
    fill_with({target, count * width_}, transfer().fill());
  }
  const std::uint64_t begin = first - route_->block(round_).begin;
  for (std::size_t i = 0; i < pieces_.size(); ++i) {
    plan_->written_cells(i).scatter_within({.begin = begin, .end = begin + count}, pieces_[i], target,
                                           width_);
  }
}

void Block::gather_relayed() {
  for (const auto& [segment, at] : plan_->relayed) {
    plan_->segments[segment]->cells.gather(buffer(), buffer() + at * width_, width_);
  }
}

void Block::gather(const Route::Arrival& arrival, std::byte* packed) const {
  const std::size_t bytes = arrival.elements * width_;
  for (std::size_t record = 0; record < records_in(transfer()); ++record, packed += bytes) {
    if (arrival.segment) {
      plan_->segments[*arrival.segment]->cells.gather(buffer(record), packed, width_);
    } else {
      std::memcpy(packed, buffer(record) + arrival.at * width_, bytes);
    }
  }
}

std::uint64_t Block::count_out_of_range() const {
  const Type from = stored_type(transfer());
  const Type to = read_type(transfer());
  std::uint64_t out_of_range = 0;
  std::vector<std::byte> packed;
  std::vector<std::byte> converted;
  for (const Segment* segment : plan_->segments) {
    packed.resize(segment->cells.size() * width_);
    converted.resize(segment->cells.size() * size_of(to));
    for (std::size_t record = 0; record < records_in(transfer()); ++record) {
      segment->cells.gather(buffer(record), packed.data(), width_);
      out_of_range +=
          convert(from, packed.data(), to, converted.data(), segment->cells.size(), default_fill(to));
    }
  }
  return out_of_range;
}

std::optional<std::uint32_t> Block::awaited_rank() const {
  const auto unseen = std::find(seen_.begin(), seen_.end(), false);
  return unseen == seen_.end() ? std::nullopt : std::optional(plan_->senders[unseen - seen_.begin()]);
}

}  // namespace millrace::server
