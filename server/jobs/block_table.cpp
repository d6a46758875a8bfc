#include "server/jobs/block_table.hpp"

#include <algorithm>
#include <utility>

#include "proto/base/errors.hpp"

namespace millrace::server {
namespace {

using namespace proto;

const std::byte* values_of(const Piece& piece, const ArrivedParcel& arrived, RankLink& link) {
  if (arrived.parcel.staged()) {
    return link.staging->use({.begin = piece.offset, .end = piece.offset + piece.bytes});
  }
  const std::span<const std::byte> payload = arrived.payload.view;
  if (piece.offset > payload.size() || piece.bytes > payload.size() - piece.offset) {
    fail(ErrorCode::connection, "a piece lies outside its payload");
  }
  return payload.data() + piece.offset;
}

template <class Action>
void naming_rank_on_error(std::uint32_t rank, Action action) {
  try {
    action();
  } catch (const Error& error) {
    throw within(concat("rank ", rank, " broke the protocol"), error);
  }
}

}  // namespace

const std::shared_ptr<const Route>& BlockTable::route_of(const wire::Transfer& transfer) const {
  const auto route = routes_.find(DecompositionId{transfer.decomposition()});
  if (route == routes_.end()) {
    fail(ErrorCode::connection, "the ", describe(call_of(transfer)), " has no decomposition");
  }
  return route->second;
}

// Finds or makes the entry. Returns entries_.end() if this aggregator has no block at the position.
BlockTable::Entries::iterator BlockTable::entry_at(Position position) {
  const auto found = entries_.lower_bound(position);
  if (found != entries_.end() && found->first == position) {
    return found;
  }
  const std::shared_ptr<const wire::Call>& call = (*log_)[position.call];
  if (!call->has_transfer()) {
    return entries_.end();
  }
  const std::shared_ptr<const Route>& route = route_of(call->transfer());
  if (position.round >= route->shares().rounds() ||
      (route->whole() && call->transfer().owner() != aggregator_)) {
    return entries_.end();
  }
  const auto block = std::make_shared<Block>(call, route, position.round, *arena_);
  bytes_ += block->bytes();
  return entries_.emplace_hint(found, position, Entry{.block = block});
}

void BlockTable::erase(Entries::iterator entry) {
  bytes_ -= entry->second.block->bytes();
  entries_.erase(entry);
}

void BlockTable::receive(std::uint32_t rank, wire::Parcel parcel, Bytes payload,
                         std::shared_ptr<SharedStaging> staging) {
  RankLink& link = links_[rank];
  link.staging = std::move(staging);
  naming_rank_on_error(rank, [&] {
    if (parcel.kind() == wire::Parcel::REPLIES || (parcel.staged() && !link.staging)) {
      fail(ErrorCode::connection, "a parcel of replies, or one in a staging buffer that was never shared");
    }
  });
  if (parcel.kind() == wire::Parcel::SPILL) {
    spill(rank, link);
  } else if (parcel.kind() == wire::Parcel::CROWDED) {
    link.crowded = true;
  } else if (parcel.kind() != wire::Parcel::LAST && !frozen_) {
    std::vector<Piece> pieces = pieces_of(parcel);
    link.waiting.push_back(
        {.parcel = std::move(parcel), .pieces = std::move(pieces), .payload = std::move(payload)});
    waiting_.insert(rank);
  }
  take_waiting(rank);
}

void BlockTable::grant(Position limit) {
  granted_ = limit;
  for (const std::uint32_t rank : std::vector(waiting_.begin(), waiting_.end())) {
    take_waiting(rank);
  }
}

void BlockTable::take_waiting(std::uint32_t rank) {
  RankLink& link = links_.at(rank);
  for (; !link.waiting.empty() && !frozen_; link.waiting.pop_front()) {
    ArrivedParcel& arrived = link.waiting.front();
    const std::vector<Piece>& pieces = arrived.pieces;
    try {
      for (; arrived.taken < pieces.size() && pieces[arrived.taken].position < granted_; ++arrived.taken) {
        naming_rank_on_error(rank, [&] { take(rank, link, arrived, pieces[arrived.taken]); });
      }
    } catch (const Error&) {
      link.waiting.clear();
      throw;
    }
    const bool is_lent = arrived.parcel.staged() && arrived.parcel.kind() == wire::Parcel::WRITTEN;
    if (is_lent) {
      lending_.insert(rank);
    }
    if (arrived.taken < pieces.size()) {
      break;
    }
    if (is_lent) {
      link.lent.push_back(std::move(arrived));
    }
  }
  if (link.waiting.empty()) {
    waiting_.erase(rank);
    // If blocks take over half of the memory, the rank must go at the pace of storage anyway, and copying
    // its pieces out of staging would only cost time.
    if (bytes_ <= arena_->capacity() / 2 && link.crowded) {
      link.crowded = false;
      spill(rank, link);
    }
  }
  link.release_before(executed_);
  with_messages_.insert(rank);
}

void BlockTable::take(std::uint32_t rank, RankLink& link, ArrivedParcel& arrived, const Piece& piece) {
  const Position position = piece.position;
  const auto entry = position < executed_ ? entries_.find(position) : entry_at(position);
  if (entry == entries_.end() && position < executed_) {
    fail(ErrorCode::connection, "a piece came after its call was carried out");
  }
  if (piece.fingerprint != (entry != entries_.end() ? entry->second.block->fingerprint()
                                                    : (*log_)[position.call]->fingerprint())) {
    return;  // the piece belongs to a different call; the rank's home reports the disagreement
  }
  if (entry == entries_.end() ||
      entry->second.block->reading() != (arrived.parcel.kind() == wire::Parcel::REQUESTS)) {
    fail(ErrorCode::connection, "call ", position.call, " has no such piece in round ", position.round);
  }
  Block& block = *entry->second.block;
  if (block.reading()) {
    take_request(rank, link, entry, arrived.parcel.staged(), piece);
    return;
  }
  const std::byte* const values = values_of(piece, arrived, link);
  const Route::Arrival& arrival = block.note(rank, piece);
  if (!arrived.parcel.staged()) {
    block.receive(arrival, values, arrived.payload);
    return;
  }
  if (arrived.spilled) {
    block.copy(arrival, values);
    return;
  }
  const bool borrowed = block.borrow(arrival, values);
  if (borrowed) {
    arrived.lent_until = std::max(arrived.lent_until, std::optional(position));
  }
}

void BlockTable::take_request(std::uint32_t rank, RankLink& link, Entries::iterator entry, bool staged,
                              const Piece& piece) {
  Block& block = *entry->second.block;
  const Route::Arrival& arrival = block.note(rank, piece);
  std::byte* const room =
      staged ? link.staging->use({.begin = piece.offset, .end = piece.offset + piece.bytes}) : nullptr;
  const bool has_lent_room = staged && piece.position >= stepped_ && block.borrow_room(arrival, room);
  entry->second.requests.push_back(
      {.rank = rank, .piece = piece, .staged = staged, .has_lent_room = has_lent_room, .arrival = &arrival});
  if (piece.position < executed_) {
    answer(entry);
  }
}

// Copies a parcel's pieces out of the rank's staging, so that the rank gets the room back. Blocks that are
// already in a step belong to the MPI thread, and go on using the staging.
void BlockTable::spill(std::uint32_t rank, RankLink& link, ArrivedParcel& arrived) {
  const bool already_spilled = std::exchange(arrived.spilled, true);
  if (already_spilled || !arrived.lent_until) {
    return;
  }
  arrived.lent_until.reset();
  for (const Piece& piece : std::span(arrived.pieces).first(arrived.taken)) {
    const auto entry = entries_.find(piece.position);
    if (piece.position < stepped_) {
      arrived.lent_until = std::max(arrived.lent_until, std::optional(piece.position));
    } else if (entry != entries_.end() && entry->second.block->fingerprint() == piece.fingerprint) {
      Block& block = *entry->second.block;
      block.copy(*block.route()->arrival(rank, piece.segment), values_of(piece, arrived, link));
    }
  }
}

void BlockTable::spill(std::uint32_t rank, RankLink& link) {
  for (auto* parcels : {&link.lent, &link.waiting}) {
    for (ArrivedParcel& arrived : *parcels) {
      spill(rank, link, arrived);
    }
  }
}

// A read counts as complete before its requests arrive, because a rank with little staging sends further
// requests only as earlier ones are answered.
std::optional<Position> BlockTable::after_complete(Position position) {
  const auto entry = entry_at(position);
  if (entry == entries_.end()) {
    return Position{.call = position.call + 1, .round = 0};
  }
  const Block& block = *entry->second.block;
  return block.reading() || block.complete() ? std::optional(position.next(block.route()->shares().rounds()))
                                             : std::nullopt;
}

std::optional<std::uint32_t> BlockTable::awaited_rank(Position position) const {
  const auto entry = entries_.find(position);
  return entry != entries_.end() ? entry->second.block->awaited_rank() : std::nullopt;
}

BlockRun BlockTable::step(Position limit) {
  const std::uint64_t call = stepped_.call;
  if (!(*log_)[call]->has_transfer()) {
    ++stepped_.call;
    return {};
  }
  auto entry = entries_.find(stepped_);
  BlockRun run{.route = route_of((*log_)[call]->transfer()),
               .first_round = stepped_.round,
               .end_round = stepped_.round};
  for (; stepped_.call == call && stepped_ < limit; stepped_ = stepped_.next(run.route->shares().rounds())) {
    if (entry != entries_.end()) {
      run.blocks.emplace_back(entry++->second.block)->begin_step();
    }
    ++run.end_round;
  }
  return run;
}

std::vector<std::shared_ptr<SharedStaging>> BlockTable::lenders() const {
  std::vector<std::shared_ptr<SharedStaging>> lenders;
  for (const auto& [rank, link] : links_) {
    if (link.staging) {
      lenders.push_back(link.staging);
    }
  }
  return lenders;
}

void BlockTable::answer(Entries::iterator entry) {
  const Block& block = *entry->second.block;
  for (const Request& request : std::exchange(entry->second.requests, {})) {
    RankLink& link = links_.at(request.rank);
    if (entry->second.failed) {
      link.refuse(request.piece, request.staged);
    } else if (request.has_lent_room) {
      link.reply_in_room(request.piece);
    } else {
      naming_rank_on_error(
          request.rank, [&] { link.reply(request.piece, request.staged, block.packed(*request.arrival)); });
    }
    with_messages_.insert(request.rank);
  }
  if (block.complete()) {
    erase(entry);
  }
}

void BlockTable::finish_step(Position limit, const std::vector<std::uint64_t>& failed_reads) {
  const Position begin = std::exchange(executed_, limit);
  std::erase_if(lending_, [&](std::uint32_t rank) {
    links_.at(rank).release_before(executed_);
    with_messages_.insert(rank);
    return links_.at(rank).lent.empty() && links_.at(rank).waiting.empty();
  });
  for (auto next = entries_.lower_bound(begin); next != entries_.end() && next->first < limit;) {
    const auto entry = next++;
    if (entry->second.block->reading()) {
      entry->second.failed = std::ranges::binary_search(failed_reads, entry->first.call);
      answer(entry);
    } else {
      erase(entry);
    }
  }
}

void BlockTable::delivered(std::uint32_t rank) {
  RankLink& link = links_.at(rank);
  link.delivered();
  if (!link.first_undelivered()) {
    undelivered_.erase(rank);
  }
}

std::vector<std::pair<std::uint32_t, Message>> BlockTable::take_messages() {
  std::vector<std::pair<std::uint32_t, Message>> messages;
  for (const std::uint32_t rank : std::exchange(with_messages_, {})) {
    RankLink& link = links_.at(rank);
    for (Message& message : link.take_messages()) {
      messages.emplace_back(rank, std::move(message));
    }
    if (link.first_undelivered()) {
      undelivered_.insert(rank);
    }
  }
  return messages;
}

Position BlockTable::retired() const {
  Position retired = entries_.empty() ? executed_ : std::min(executed_, entries_.begin()->first);
  for (const std::uint32_t rank : undelivered_) {
    retired = std::min(retired, links_.at(rank).first_undelivered().value_or(retired));
  }
  return retired;
}

}  // namespace millrace::server
