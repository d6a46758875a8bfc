// One aggregator's part of a weight file, and the regridding of planes with it. A plane is the values of one
// level of one variable on the horizontal grid.
//
// Source cells and destination cells are each divided among the aggregators in consecutive parts of equal
// size. An aggregator has the weights of its destination cells, and gets the source values that those need
// from the others. So each sum is taken on one aggregator, in the order of the source cells.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "proto/wire/calls.hpp"
#include "server/regrid/weight_file.hpp"
#include "server/regrid/weighted_sums.hpp"

namespace millrace::server {

// The sizes of one aggregator's part, which decide its memory.
struct WeightCounts {
  std::uint64_t links = 0;
  std::uint64_t source_cells = 0;       // that it owns
  std::uint64_t destination_cells = 0;  // likewise
  std::uint64_t exchanged_cells = 0;    // source cells that it needs, plus those that others need from it

  std::uint64_t result_bytes(std::uint64_t memory) const;  // `memory` is the setting
  std::uint64_t bytes(std::uint64_t memory) const;
};

class Weights {
 public:
  // Collective. Throws if the weights would take more than `most_bytes` on any aggregator.
  Weights(const AggregatorGroup& group, const WeightFile& file, const proto::LoadWeights& call,
          std::uint64_t memory, std::uint64_t most_bytes);

  std::uint64_t bytes() const { return bytes_; }  // on the fullest aggregator

  // These three are the same on every aggregator. The last parts may reach beyond their grid's end.
  std::uint64_t source_part() const { return source_part_; }
  std::uint64_t destination_part() const { return destination_part_; }
  std::uint64_t destination_cells() const { return destination_cells_; }

  // Room for a tile's planes of source_part() values each, one after another.
  std::byte* tile() const { return tile_.get(); }

  // Room for the results of at least one tile, where they wait to be written.
  std::span<std::byte> results() const { return {results_.get(), result_bytes_}; }

  // Collective. Regrids the tile's first planes into planes of destination_part() values at `results`.
  template <class Real>
  void apply(std::span<const MissingValues<Real>> planes, Real* results);

 private:
  struct Peer {
    std::uint32_t aggregator = 0;
    std::vector<std::uint32_t> sent;  // this aggregator's source cells that the peer needs
    proto::Range received;            // the places in `needed_` of the peer's source cells
  };

  std::vector<std::vector<Link>> by_aggregator(const std::vector<Link>& links) const;
  std::vector<Link> send_to_owners(const std::vector<Link>& links) const;
  void check_fits(const WeightCounts& counts);
  void find_peers();
  void sum_rows(const WeightFile& file, double min_area);

  const AggregatorGroup& group_;
  proto::Shape destination_;  // the whole grid
  proto::Slab region_;        // the part of it that is stored
  std::uint64_t memory_;
  std::uint64_t most_bytes_;
  std::uint64_t destination_cells_;  // in the region
  std::uint64_t source_part_;
  std::uint64_t destination_part_;
  std::uint64_t bytes_ = 0;

  std::vector<Link> links_;  // by row and column; a column is a place in `needed_`
  std::vector<RowSums> rows_;
  std::vector<Peer> peers_;
  std::uint64_t needed_cells_ = 0;

  std::unique_ptr<std::byte[]> tile_;
  std::unique_ptr<std::byte[]> sent_;    // like `needed_`, for the other aggregators
  std::unique_ptr<std::byte[]> needed_;  // the tile's values of each needed source cell, side by side
  std::unique_ptr<std::byte[]> results_;
  std::uint64_t result_bytes_ = 0;
};

}  // namespace millrace::server
