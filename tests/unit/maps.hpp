// Random decompositions, and what the aggregators do with them together, without MPI.
#pragma once

#include <memory>
#include <vector>

#include "server/rearrange/block.hpp"
#include "tests/unit/dice.hpp"

namespace millrace::test {

using Indices = std::vector<std::int64_t>;
using Routes = std::vector<std::shared_ptr<server::Route>>;  // one for each aggregator

// Up to three dimensions, and now and then no elements.
proto::Shape random_shape(Dice& dice, std::uint32_t most_elements);

// Each rank's indices: blocks, round-robin or scattered, with holes, skipped entries and idle ranks. No index
// is held twice.
std::vector<Indices> random_maps(Dice& dice, std::uint64_t elements, std::uint32_t ranks);

// `by_home` has the segments of each aggregator's own ranks.
Routes lay_routes(const proto::Shape& shape, const proto::Shares& shares,
                  const std::vector<std::vector<proto::Segment>>& by_home, server::Route::Kind kind);

// Moves one round of a subset route between the homes' and the owners' blocks, one for each aggregator, as
// the routes direct. Throws if the two ends of a relay do not match.
enum class Towards : std::uint8_t { owners, homes };
void relay(const std::vector<server::Block*>& blocks, Towards towards);

// The values of a written block, assembled in parts of any length.
std::string assembled(const server::Block& block, proto::Range elements, Dice& dice);

// Gives a read's block the values of one of its records, in parts of random sizes.
void distribute(const server::Block& block, std::size_t record, std::string_view values, Dice& dice);

}  // namespace millrace::test
