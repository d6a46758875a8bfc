// One aggregator's part of a decomposition: which pieces come to it, and where their elements go.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "proto/arena.hpp"
#include "proto/messages.hpp"
#include "proto/shares.hpp"

namespace millrace::server {

// A round's slot holds this aggregator's block. With the subset rearranger it goes on with what the
// aggregator's own ranks hold of other blocks, and then with what other aggregators' ranks hold of this one.
// Offsets into it count elements.
class Route {
 public:
  struct Arrival {
    std::uint32_t round = 0;
    std::uint32_t ordinal = 0;  // among the round's senders
    std::uint64_t elements = 0;
    std::optional<std::uint64_t> at;          // if the piece lies in the slot in one stretch
    const proto::Selection* cells = nullptr;  // otherwise
  };

  struct Relay {
    std::uint32_t peer = 0;
    std::uint64_t at = 0;
    std::uint64_t elements = 0;
  };

  struct Round {
    std::vector<std::uint32_t> senders;           // the rank behind each piece that arrives
    std::vector<const proto::Segment*> segments;  // all that lie in the block
    std::vector<Relay> owners;                    // to be sent on when writing
    std::vector<Relay> homes;                     // to be received when writing
    std::vector<const proto::Segment*> relayed;   // what the homes send, in their order
    std::uint64_t relay_elements = 0;
    std::uint64_t gathered_elements = 0;  // of pieces that a read cannot send straight from the slot
    bool holes = true;
  };

  // What is known of a map once its segments have gone to their owners.
  struct Survey {
    std::vector<std::vector<proto::Segment>> from_homes;  // those in this aggregator's blocks, by home
    std::vector<std::vector<proto::Segment>> to_owners;   // those of its own ranks, by owner
  };

  Route(proto::Shape shape, const proto::Shares& shares, std::uint32_t aggregator, Survey survey,
        bool subset);
  Route(const Route&) = delete;
  Route& operator=(const Route&) = delete;

  // Lays the slots out again, for the box rearranger.
  void become_box();

  // The most elements that any round takes here, when writing and when reading.
  std::array<std::uint64_t, 2> peak_elements() const;

  // Two ranks' claim on one cell of this aggregator's blocks, or of any aggregator's after settle().
  const std::optional<Error>& overlap() const { return overlap_; }

  // Takes what all aggregators have agreed on.
  void settle(std::array<std::uint64_t, 2> peak_elements, std::optional<Error> overlap);

  const proto::Shape& shape() const { return shape_; }
  const proto::Shares& shares() const { return shares_; }
  bool subset() const { return subset_; }
  proto::Footprint footprint(proto::DecompositionId id) const {
    return {id, shares_.rounds(), peak_[0], peak_[1]};
  }

  proto::Range block(std::uint32_t round) const { return shares_.block(aggregator_, round); }
  std::uint64_t slot_elements(std::uint32_t number) const;
  const Round& round(std::uint32_t number) const;
  const Arrival* arrival(std::uint32_t rank, std::uint32_t segment) const;

 private:
  void lay_out();
  void expect(const proto::Segment& segment, std::optional<std::uint64_t> at);
  std::uint64_t relay(std::vector<Relay> Round::*direction, std::uint32_t peer,
                      const proto::Segment& segment);
  void inspect(std::uint32_t number, Round& round);

  proto::Shape shape_;
  proto::Shares shares_;
  std::uint32_t aggregator_;
  Survey survey_;
  bool subset_;
  std::map<std::uint32_t, Round> rounds_;  // those with a segment
  std::unordered_map<std::uint64_t, Arrival> arrivals_;
  std::optional<Error> overlap_;
  std::array<std::uint64_t, 2> peak_{};
};

// Consecutive rounds of one transfer, with their slots.
struct Passage {
  std::shared_ptr<const Route> route;
  std::uint32_t first_round = 0;
  std::vector<proto::Arena::Buffer> slots;

  std::uint32_t end_round() const { return first_round + static_cast<std::uint32_t>(slots.size()); }
  bool is_last() const { return end_round() == route->shares().rounds(); }
};

}  // namespace millrace::server
