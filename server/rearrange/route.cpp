#include "server/rearrange/route.hpp"

#include <algorithm>

#include "proto/base/errors.hpp"

namespace millrace::server {
namespace {

using namespace proto;

std::uint64_t key_of(std::uint32_t rank, std::uint32_t segment) {
  return std::uint64_t{rank} << 32U | segment;
}

}  // namespace

Route::Route(Shape shape, const Shares& shares, std::uint32_t aggregator, MapSegments map, Kind kind)
    : shape_(std::move(shape)), shares_(shares), aggregator_(aggregator), map_(std::move(map)), kind_(kind) {
  lay_out();
}

void Route::become_box() {
  kind_ = Kind::box;
  lay_out();
}

void Route::expect(const Segment& segment, std::uint64_t at, std::optional<std::uint32_t> in_block) {
  Round& round = rounds_[segment.round];
  arrivals_[key_of(segment.rank, segment.index)] = {
      .round = segment.round,
      .ordinal = static_cast<std::uint32_t>(round.senders.size()),
      .elements = segment.cells.size(),
      .at = at,
      .segment = in_block};
  round.senders.push_back(segment.rank);
  round.sent_elements += segment.cells.size();
  round.least_sent_elements = std::min(round.least_sent_elements, segment.cells.size());
}

// Makes room for the segment at the end of its round's buffer, and returns where.
std::uint64_t Route::relay(std::vector<Relay> Round::*direction, std::uint32_t peer, const Segment& segment) {
  const std::uint64_t at = buffer_elements(segment.round);
  Round& round = rounds_[segment.round];
  std::vector<Relay>& relays = round.*direction;
  if (relays.empty() || relays.back().peer != peer) {
    relays.push_back({.peer = peer, .at = at});
  }
  relays.back().elements += segment.cells.size();
  round.relay_elements += segment.cells.size();
  return at;
}

void Route::lay_out() {
  rounds_.clear();
  arrivals_.clear();
  for (std::uint32_t owner = 0; subset() && owner < map_.to_owners.size(); ++owner) {
    for (const Segment& segment : map_.to_owners[owner]) {
      if (owner != aggregator_) {
        expect(segment, relay(&Round::owners, owner, segment), std::nullopt);
      }
    }
  }
  for (std::uint32_t home = 0; home < map_.from_homes.size(); ++home) {
    for (const Segment& segment : map_.from_homes[home]) {
      Round& round = rounds_[segment.round];
      const auto in_block = static_cast<std::uint32_t>(round.segments.size());
      round.segments.push_back(&segment);
      if (subset() && home != aggregator_) {
        round.relayed.push_back({.segment = in_block, .at = relay(&Round::homes, home, segment)});
      } else {
        expect(segment, round.direct_elements, in_block);
        round.direct_elements += segment.cells.size();
      }
    }
  }
  for (auto& [number, round] : rounds_) {
    inspect(number, round);
  }
}

void Route::inspect(std::uint32_t number, Round& round) {
  const Range cells = block(number);
  if (const std::optional<Error> found = overlap_ ? std::nullopt : find_overlap(round.segments, cells)) {
    if (map_.lowest_rank_wins) {
      round.winners = resolve_overlaps(round.segments, cells);
    } else {
      overlap_ = found;
    }
  }
  std::uint64_t held = 0;
  for (std::size_t segment = 0; segment < round.segments.size(); ++segment) {
    const Selection& written = round.written_cells(segment);
    held += written.size();
    if (!overlap_ && !written.ascending()) {
      overlap_.emplace(ErrorCode::connection,
                       concat("rank ", round.segments[segment]->rank, " sent a map that is not sorted"));
    }
  }
  round.holes = held < cells.size();
}

std::array<std::uint64_t, 2> Route::peak_elements() const {
  std::array<std::uint64_t, 2> peak{block(0).size(), block(0).size()};
  for (const auto& [number, round] : rounds_) {
    peak[0] = std::max(peak[0], buffer_elements(number));
    peak[1] =
        std::max(peak[1], round.sent_elements + (round.relay_elements > 0 ? buffer_elements(number) : 0));
  }
  return peak;
}

void Route::settle(std::array<std::uint64_t, 2> peak_elements, std::optional<Error> overlap) {
  peak_ = peak_elements;
  overlap_ = std::move(overlap);
  map_.to_owners = {};
}

std::uint64_t Route::buffer_elements(std::uint32_t number) const {
  return block(number).size() + round(number).relay_elements;
}

const Route::Round& Route::round(std::uint32_t number) const {
  static const Round empty;
  const auto found = rounds_.find(number);
  return found == rounds_.end() ? empty : found->second;
}

const Route::Arrival* Route::arrival(std::uint32_t rank, std::uint32_t segment) const {
  const auto found = arrivals_.find(key_of(rank, segment));
  return found == arrivals_.end() ? nullptr : &found->second;
}

wire::RoundMemory Route::round_memory(proto::DecompositionId id) const {
  wire::RoundMemory memory;
  memory.set_decomposition(index_of(id));
  memory.set_rounds(shares_.rounds());
  memory.set_writing(peak_[0]);
  memory.set_reading(peak_[1]);
  memory.set_whole(whole());
  return memory;
}

}  // namespace millrace::server
