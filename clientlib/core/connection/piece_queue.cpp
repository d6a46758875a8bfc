#include "clientlib/core/connection/piece_queue.hpp"

#include <algorithm>
#include <utility>

#include "proto/base/limits.hpp"

namespace millrace::client {
namespace {

using namespace proto;

constexpr std::size_t most_copied_bytes = 256U << 10;  // into one payload

constexpr int most_parcel_pieces = 4096;

}  // namespace

PieceQueue::PieceQueue(JobId job, std::uint32_t rank, std::uint32_t home, bool home_is_shared,
                       std::uint64_t staging)
    : job_(job),
      rank_(rank),
      home_(home),
      most_staged_bytes_(std::min<std::uint64_t>(4U << 20, staging / 16)) {
  peers_[home].shared = home_is_shared;
}

void PieceQueue::add_route(DecompositionId id, std::vector<std::uint32_t> owners) {
  routes_[id].owners = std::move(owners);
}

void PieceQueue::choose_route(DecompositionId id, bool subset, std::vector<Outgoing>& outgoing) {
  Destinations& route = routes_.at(id);
  route.subset = subset;
  for (const std::uint32_t owner : std::exchange(route.owners, {})) {
    if (!subset && !peers_.contains(owner)) {
      peers_.try_emplace(owner);
      outgoing.push_back({.aggregator = owner, .message = hello_of(wire::Hello::DATA, rank_, job_)});
    }
  }
}

void PieceQueue::push(StagedPiece staged) {
  bytes_ += staged.reading ? 0 : staged.piece.bytes;
  queue_.push_back(std::move(staged));
}

void PieceQueue::drop_unsent() {
  queue_.clear();
  bytes_ = 0;
}

void PieceQueue::drop_values() {
  drop_unsent();
  std::ranges::fill(accesses_, nullptr);
  for (auto& [aggregator, peer] : peers_) {
    peer.unreleased.clear();
    std::ranges::fill(peer.unacknowledged, nullptr);
  }
}

std::optional<Position> PieceQueue::send(Position credit, std::uint64_t executed, std::uint64_t calls,
                                         std::vector<Outgoing>& outgoing) {
  std::optional<Position> wanted;
  for (; !queue_.empty(); queue_.pop_front()) {
    StagedPiece& next = queue_.front();
    const Position position = next.piece.position;
    const std::optional<bool> subset = routes_.at(next.decomposition).subset;
    const std::uint32_t aggregator = subset.value_or(true) ? home_ : next.owner;
    const std::optional<bool> shared = peers_.at(aggregator).shared;
    if (position.call >= calls || !subset || !shared) {
      break;
    }
    const bool may_go_early = ((*shared && next.in_staging) || next.reading) &&
                              position.call < executed + limits::calls_before_credit;
    if (position >= credit && !may_go_early) {
      wanted = position;
      break;
    }
    add_to_parcel(aggregator, std::move(next), outgoing);
  }
  while (!open_parcels_.empty()) {
    close_parcel(open_parcels_.begin()->first, outgoing);
  }
  const std::uint64_t needed =
      std::min(executed, queue_.empty() ? UINT64_MAX : queue_.front().piece.position.call);
  for (; !freed_.empty() && freed_.front().first < needed; freed_.pop_front()) {
    routes_.erase(freed_.front().second);
  }
  return wanted;
}

void PieceQueue::add_to_parcel(std::uint32_t aggregator, StagedPiece staged,
                               std::vector<Outgoing>& outgoing) {
  Peer& peer = peers_.at(aggregator);
  Piece piece = staged.piece;
  const wire::Parcel::Kind kind = staged.reading ? wire::Parcel::REQUESTS : wire::Parcel::WRITTEN;
  const bool in_staging = *peer.shared && staged.in_staging;
  const bool own_payload = !staged.reading && !in_staging && piece.bytes >= limits::least_own_payload_bytes;
  bytes_ -= staged.reading ? 0 : piece.bytes;
  if (const auto open = open_parcels_.find(aggregator); open != open_parcels_.end()) {
    const wire::Parcel& parcel = open->second.parcel;
    if (own_payload || parcel.kind() != kind || parcel.staged() != in_staging ||
        parcel.pieces_size() == numbers_per_piece * most_parcel_pieces ||
        open->second.payload.size() >= most_copied_bytes || open->second.staged_bytes >= most_staged_bytes_) {
      close_parcel(aggregator, outgoing);
    }
  }
  if (own_payload) {
    piece.offset = 0;
    add_piece(add_parcel(aggregator, outgoing, payload_in(staged.buffer, piece.bytes, staged.in_staging)),
              piece);
    peer.unacknowledged.back() = std::move(staged.buffer);
    return;
  }
  const auto [place, fresh] = open_parcels_.try_emplace(aggregator);
  OpenParcel& open = place->second;
  if (fresh) {
    open.parcel.set_kind(kind);
    open.parcel.set_staged(in_staging);
    open.parcel.set_number(peer.parcels++);
  }
  if (staged.reading) {
    ++peer.requests;
  } else if (in_staging) {
    open.staged_bytes += piece.bytes;
    peer.told_crowded = false;
    peer.unreleased[open.parcel.number()].push_back(std::move(staged.buffer));
  } else {
    piece.offset = open.payload.size();
    open.payload.append(reinterpret_cast<const char*>(staged.buffer.get()), piece.bytes);
  }
  add_piece(open.parcel, piece);
}

// Returns the parcel, to be filled in.
wire::Parcel& PieceQueue::add_parcel(std::uint32_t aggregator, std::vector<Outgoing>& outgoing,
                                     Bytes payload) {
  peers_.at(aggregator).unacknowledged.emplace_back();
  outgoing.push_back({.aggregator = aggregator, .message = {.job = job_, .payload = std::move(payload)}});
  return *outgoing.back().message.body.mutable_parcel();
}

void PieceQueue::close_parcel(std::uint32_t aggregator, std::vector<Outgoing>& outgoing) {
  OpenParcel open = std::move(open_parcels_.extract(aggregator).mapped());
  add_parcel(aggregator, outgoing, Bytes::of(std::move(open.payload))) = std::move(open.parcel);
}

void PieceQueue::ask_spill(bool everyone, std::vector<Outgoing>& outgoing) {
  for (auto& [aggregator, peer] : peers_) {
    if (everyone || peer.unreleased.lower_bound(peer.spilled) != peer.unreleased.end()) {
      peer.spilled = peer.parcels;
      add_parcel(aggregator, outgoing).set_kind(wire::Parcel::SPILL);
    }
  }
}

void PieceQueue::send_last_parcels(std::vector<Outgoing>& outgoing) {
  for (const auto& [aggregator, peer] : peers_) {
    add_parcel(aggregator, outgoing).set_kind(wire::Parcel::LAST);
  }
}

void PieceQueue::tell_crowded(std::vector<Outgoing>& outgoing) {
  for (auto& [aggregator, peer] : peers_) {
    if (!peer.unreleased.empty() && !peer.told_crowded) {
      peer.told_crowded = true;
      add_parcel(aggregator, outgoing).set_kind(wire::Parcel::CROWDED);
    }
  }
}

void PieceQueue::delivered(std::uint32_t aggregator, std::size_t parcels) {
  auto& unacknowledged = peers_.at(aggregator).unacknowledged;
  unacknowledged.erase(unacknowledged.begin(), unacknowledged.begin() + static_cast<std::ptrdiff_t>(parcels));
}

void PieceQueue::released(std::uint32_t aggregator, const wire::Release& release) {
  Peer& peer = peers_.at(aggregator);
  peer.told_crowded = false;
  for (const std::uint64_t parcel : release.parcels()) {
    peer.unreleased.erase(parcel);
  }
}

bool PieceQueue::delivered() const {
  return std::ranges::all_of(peers_, [](const auto& each) { return each.second.unacknowledged.empty(); });
}

bool PieceQueue::holds_values() const {
  const auto is_room = [](const Arena::Buffer& buffer) { return buffer != nullptr; };
  return bytes_ > 0 || std::ranges::any_of(accesses_, is_room) ||
         std::ranges::any_of(peers_, [&](const auto& each) {
           return !each.second.unreleased.empty() || std::ranges::any_of(each.second.unacknowledged, is_room);
         });
}

bool PieceQueue::awaits_replies() const {
  return std::ranges::any_of(peers_, [](const auto& each) { return each.second.requests > 0; });
}

bool PieceQueue::awaits(std::uint32_t aggregator) const {
  const Peer& peer = peers_.at(aggregator);
  return peer.requests > 0 || !peer.unreleased.empty();
}

}  // namespace millrace::client
