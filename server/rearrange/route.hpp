// One aggregator's part of a decomposition: which pieces come to it, and where their elements go.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "proto/base/limits.hpp"
#include "proto/model/shares.hpp"
#include "proto/wire/messages.hpp"
#include "server/rearrange/overlaps.hpp"

namespace millrace::server {

// The buffer of a round has up to three regions, and offsets into it count elements:
//   1. this aggregator's block;
//   2. with the subset rearranger, the pieces that its own ranks have for other aggregators' blocks;
//   3. with the subset rearranger, the pieces of its block that arrive through other aggregators.
class Route {
 public:
  // How pieces travel. A whole record is one block, which any of several aggregators may be given.
  enum class Kind : std::uint8_t { box, subset, whole };

  // A piece that a rank exchanges with this aggregator.
  struct Arrival {
    std::uint32_t round = 0;
    std::uint32_t ordinal = 0;  // among the round's senders
    std::uint64_t elements = 0;
    std::uint64_t at = 0;                  // where the buffer has room for its packed values
    std::optional<std::uint32_t> segment;  // among the round's; none if it is of another aggregator's block
  };

  struct Relay {
    std::uint32_t peer = 0;
    std::uint64_t at = 0;
    std::uint64_t elements = 0;
  };

  // A piece of this aggregator's block that travels through its rank's home.
  struct Relayed {
    std::uint32_t segment = 0;
    std::uint64_t at = 0;
  };

  struct Round {
    std::vector<std::uint32_t> senders;           // the rank behind each piece that arrives
    std::vector<const proto::Segment*> segments;  // all that lie in the block
    std::vector<Relay> owners;                    // what this aggregator passes on to other owners in a write
    std::vector<Relay> homes;                     // what it receives from other homes in a write
    std::vector<Relayed> relayed;                 // the pieces within `homes`
    std::uint64_t relay_elements = 0;
    std::uint64_t direct_elements = 0;  // of the block's pieces that come straight from their ranks
    std::uint64_t sent_elements = 0;    // of all senders
    std::uint64_t least_sent_elements = UINT64_MAX;  // of any one piece
    bool holes = true;
    std::vector<WinningPart> winners;  // one for each segment, if they overlap and the lowest rank wins

    // Whether every piece that comes through a socket has a payload to itself, and can be stored from there.
    bool has_own_payloads(std::size_t width) const {
      return least_sent_elements >= proto::limits::least_own_payload_bytes / width && winners.empty() &&
             relay_elements == 0;
    }

    const proto::Selection& written_cells(std::size_t segment) const {
      return winners.empty() ? segments[segment]->cells : winners[segment].cells;
    }
  };

  // What is known of a map once its segments have gone to their owners.
  struct MapSegments {
    std::vector<std::vector<proto::Segment>> from_homes;  // those in this aggregator's blocks, by home
    std::vector<std::vector<proto::Segment>> to_owners;   // those of its own ranks, by owner
    bool lowest_rank_wins = false;
  };

  // For a whole record, `shares` has a single owner.
  Route(proto::Shape shape, const proto::Shares& shares, std::uint32_t aggregator, MapSegments map,
        Kind kind);
  Route(const Route&) = delete;
  Route& operator=(const Route&) = delete;

  // Lays the buffers out again, for the box rearranger.
  void become_box();

  // The most elements that any round takes here, when writing and when reading.
  std::array<std::uint64_t, 2> peak_elements() const;

  // Why the map cannot be used for writing, for example because two ranks hold one cell. Before settle() this
  // covers only this aggregator's blocks, and afterwards those of all aggregators.
  const std::optional<Error>& overlap() const { return overlap_; }

  // Stores the peak and the overlap that all aggregators have agreed on.
  void settle(std::array<std::uint64_t, 2> peak_elements, std::optional<Error> overlap);

  const proto::Shape& shape() const { return shape_; }
  const proto::Shares& shares() const { return shares_; }
  bool subset() const { return kind_ == Kind::subset; }
  bool whole() const { return kind_ == Kind::whole; }
  wire::RoundMemory round_memory(proto::DecompositionId id) const;

  proto::Range block(std::uint32_t round) const { return shares_.block(whole() ? 0 : aggregator_, round); }
  std::uint64_t buffer_elements(std::uint32_t number) const;
  const Round& round(std::uint32_t number) const;
  const Arrival* arrival(std::uint32_t rank, std::uint32_t segment) const;

 private:
  void lay_out();
  void expect(const proto::Segment& segment, std::uint64_t at, std::optional<std::uint32_t> in_block);
  std::uint64_t relay(std::vector<Relay> Round::*direction, std::uint32_t peer,
                      const proto::Segment& segment);
  void inspect(std::uint32_t number, Round& round);

  proto::Shape shape_;
  proto::Shares shares_;
  std::uint32_t aggregator_;
  MapSegments map_;
  Kind kind_;
  std::map<std::uint32_t, Round> rounds_;  // those with a segment
  std::unordered_map<std::uint64_t, Arrival> arrivals_;
  std::optional<Error> overlap_;
  std::array<std::uint64_t, 2> peak_{};
};

}  // namespace millrace::server
