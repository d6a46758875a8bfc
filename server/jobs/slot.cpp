#include "server/jobs/slot.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "proto/elements.hpp"
#include "proto/errors.hpp"

namespace millrace::server {
namespace {

using namespace proto;

std::span<std::byte> room_in(std::vector<std::byte>& scratch, std::size_t bytes) {
  scratch.resize(std::max(scratch.size(), bytes));
  return {scratch.data(), bytes};
}

Arena::Buffer from_heap(std::size_t bytes) {
  return {new std::byte[bytes], [](const std::byte* first) { delete[] first; }};
}

}  // namespace

void Delivery::detach() {
  if (piece.staged_at && piece.bytes > 0) {
    const Arena::Buffer copy = from_heap(piece.bytes);
    window->read(*piece.staged_at, {copy.get(), piece.bytes});
    payload = {{copy.get(), piece.bytes}, copy};
    piece.staged_at.reset();
  }
}

Slot::Slot(std::shared_ptr<const Call> call, std::shared_ptr<const Route> route, std::uint32_t round,
           Arena& arena)
    : call_(std::move(call)),
      route_(std::move(route)),
      round_(round),
      width_(size_of(transfer().type)),
      buffer_(arena.allocate(route_->slot_elements(round) * width_)),
      seen_(route_->round(round).senders.size()),
      missing_(seen_.size()) {
  if (!reading() && route_->round(round).holes) {
    fill_with({buffer_.get(), route_->block(round).size() * width_}, transfer().fill);
  }
}

void Slot::accept(Delivery delivery, std::vector<std::byte>& scratch) {
  const Piece& piece = delivery.piece;
  const Route::Arrival* arrival = route_->arrival(delivery.rank, piece.segment);
  if (arrival == nullptr || arrival->round != round_ || seen_[arrival->ordinal] ||
      piece.bytes != (reading() ? 0 : arrival->elements * width_) ||
      delivery.payload.view.size() != (piece.staged_at ? 0 : piece.bytes)) {
    fail(ErrorCode::connection, "a piece of the ", describe(call_->request), " does not match its map");
  }
  if (reading()) {
    requests_.push_back(std::move(delivery));
  } else {
    store(delivery, *arrival, scratch);
  }
  seen_[arrival->ordinal] = true;
  --missing_;
}

void Slot::store(const Delivery& delivery, const Route::Arrival& arrival, std::vector<std::byte>& scratch) {
  const Piece& piece = delivery.piece;
  const std::byte* packed = delivery.payload.view.data();
  std::byte* const target = arrival.at ? buffer_.get() + *arrival.at * width_ : nullptr;
  if (piece.staged_at) {
    const auto room = arrival.at ? std::span(target, piece.bytes) : room_in(scratch, piece.bytes);
    delivery.window->read(*piece.staged_at, room);
    packed = room.data();
  } else if (arrival.at) {
    std::memcpy(target, packed, piece.bytes);
  }
  if (!arrival.at) {
    arrival.cells->scatter(packed, buffer_.get(), width_);
  }
}

void Slot::reply(Delivery& request, std::vector<std::byte>& scratch) {
  const Route::Arrival& arrival = *route_->arrival(request.rank, request.piece.segment);
  const std::size_t bytes = arrival.elements * width_;
  request.piece.bytes = static_cast<std::uint32_t>(bytes);
  if (arrival.at) {
    request.payload = {{buffer_.get() + *arrival.at * width_, bytes}, buffer_};
  } else {
    const Arena::Buffer own = request.piece.staged_at ? nullptr : from_heap(bytes);
    const auto room = own ? std::span(own.get(), bytes) : room_in(scratch, bytes);
    arrival.cells->gather(buffer_.get(), room.data(), width_);
    request.payload = {room, own};
  }
  if (request.piece.staged_at) {
    request.window->write(*request.piece.staged_at, std::exchange(request.payload, {}).view);
  } else {
    ++undelivered_;
  }
}

std::vector<Delivery> Slot::take_replies(std::vector<std::byte>& scratch) {
  std::vector<Delivery> replies = loaded_ ? std::exchange(requests_, {}) : std::vector<Delivery>();
  for (Delivery& request : replies) {
    if (loaded_ == true) {
      reply(request, scratch);
    }
  }
  return replies;
}

std::optional<std::uint32_t> Slot::awaited_rank() const {
  const auto unseen = std::find(seen_.begin(), seen_.end(), false);
  return unseen == seen_.end() ? std::nullopt
                               : std::optional(route_->round(round_).senders[unseen - seen_.begin()]);
}

}  // namespace millrace::server
