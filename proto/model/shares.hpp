// Placement: which aggregator owns an element of a decomposed array, and in which round it travels.
#pragma once

#include <cstdint>
#include <span>

#include "proto/base/range.hpp"

namespace millrace::proto {

// A rank's default home aggregator. If that is on another machine, the rank prefers one on its own.
constexpr std::uint32_t home_of(std::uint32_t rank, std::uint32_t ranks, std::uint32_t aggregators) {
  return static_cast<std::uint32_t>(std::uint64_t{rank} * aggregators / ranks);
}

// The most ranks that send directly to one aggregator when the choice is automatic. A connection costs some
// tens of KiB at each end, and a descriptor.
constexpr std::uint32_t most_direct_senders = 512;

// Whether the records of a decomposition are better sent whole to one aggregator than cut into shares.
constexpr bool travels_whole(std::uint64_t elements, std::uint32_t ranks, std::uint64_t round_elements) {
  return elements <= (1U << 16) && elements <= round_elements && ranks <= most_direct_senders;
}

// The number of aggregators, counted from 0, that receive whole records. The limit bounds a rank's
// connections.
constexpr std::uint32_t owners_of_whole_records(std::uint32_t aggregators) {
  return aggregators < 16 ? aggregators : 16;
}

// Each aggregator owns one contiguous share of the flat index space, cut at whole rows (or planes) where
// that keeps the shares within a tenth of even. Round k of a write carries the k-th part of every share.
// The shares depend on the shape and the number of aggregators alone, so files can choose chunks by them.
class Shares {
 public:
  // No round holds more than `most_per_round` elements of a share.
  Shares(std::span<const std::uint64_t> shape, std::uint32_t aggregators,
         std::uint64_t most_per_round = UINT64_MAX);

  std::uint64_t elements() const { return elements_; }
  std::uint32_t aggregators() const { return aggregators_; }
  std::uint32_t rounds() const { return rounds_; }
  std::uint64_t round_elements() const { return round_elements_; }

  Range share(std::uint32_t owner) const { return {.begin = boundary(owner), .end = boundary(owner + 1)}; }
  Range block(std::uint32_t owner, std::uint32_t round) const;
  std::uint32_t owner_of(std::uint64_t index) const;
  std::uint32_t round_of(std::uint64_t index) const;

 private:
  std::uint64_t boundary(std::uint32_t owner) const;

  std::uint64_t elements_;
  std::uint32_t aggregators_;
  std::uint64_t row_ = 1;  // shares begin at multiples of this
  std::uint64_t round_elements_ = 1;
  std::uint32_t rounds_ = 1;
};

}  // namespace millrace::proto
