// One aggregator's part of a weight file, and the regridding of planes with it. A plane is the values of one
// level of one variable on the horizontal grid.
//
// Source cells and destination cells are each divided among the aggregators in consecutive parts of equal
// size. An aggregator has the weights of its destination cells, and gets the source values that those need
// from the others. So each sum is taken on one aggregator, in the order of the source cells.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "proto/base/arena.hpp"
#include "proto/wire/calls.hpp"
#include "server/regrid/amendments.hpp"
#include "server/regrid/row_summaries.hpp"
#include "server/system/thread_pool.hpp"

namespace millrace::server {

// The sizes of one aggregator's part, which decide its memory.
struct WeightCounts {
  std::uint64_t links = 0;
  std::uint64_t source_cells = 0;       // that it owns
  std::uint64_t destination_cells = 0;  // likewise
  std::uint64_t exchanged_cells = 0;    // source cells that it needs, plus those that others need from it
  std::uint64_t scale_bytes = 0;        // for MapTraits

  // For weights that are spread evenly, and need each source cell on one aggregator.
  static WeightCounts estimate(const proto::WeightGrids& sizes, std::uint32_t aggregators);

  std::uint64_t result_bytes(std::uint64_t memory) const;  // of one buffer; `memory` is the setting
  std::uint64_t bytes(std::uint64_t memory) const;
};

class Weights {
 public:
  // Collective. Throws if the weights would take more than `most_bytes` on any aggregator.
  Weights(const AggregatorGroup& group, ThreadPool& threads, const WeightFile& file,
          const wire::LoadWeights& call, std::uint64_t memory, std::uint64_t most_bytes);

  std::uint64_t bytes() const { return bytes_; }  // on the fullest aggregator
  std::uint64_t digest() const { return digest_; }

  const AggregatorGroup& group() const { return group_; }

  // For the values that are regridded into this variable. Throws if they need what was not loaded.
  PlaneSource source_of(const proto::Variable& variable) const;

  // Whether results can be far larger than their sources, for a reason other than negative weights.
  bool scales(const PlaneSource& source) const {
    return traits_.has_gains || source.quantity == proto::Quantity::total;
  }

  // These four are the same on every aggregator. The last parts may reach beyond their grid's end.
  std::uint64_t source_cells() const { return source_cells_; }
  std::uint64_t source_part() const { return source_part_; }
  std::uint64_t destination_part() const { return destination_part_; }
  std::uint64_t destination_cells() const { return destination_cells_; }

  // Where the next tile's planes go, one after another, each with source_part() values.
  std::byte* tile() const { return reinterpret_cast<std::byte*>(tile_); }

  // Two buffers for results that wait to be written. Each holds at least one tile's.
  std::span<std::byte> results(std::size_t which) const {
    return {results_ + which * result_bytes_, result_bytes_};
  }

  // Up to planes_per_tile planes on their way through advance().
  template <class Real>
  struct Tile {
    std::vector<const PlaneSource*> planes;
    // Several threads call it to fill tile(). It is empty if the planes are there already.
    std::function<void(std::size_t plane, Real* values)> assemble;
    Real* results = nullptr;  // planes of destination_part() values
    bool some_missing = false;
    std::optional<UndeclaredMarker> undeclared;  // among this aggregator's source cells
  };

  // Collective. Works out the results of the `previous` call's tile, and brings the values of `next` to the
  // aggregators that need them. Either may have no planes. Other threads do this while the caller runs
  // `meanwhile`.
  template <class Real>
  void advance(const Tile<Real>& previous, Tile<Real>& next, const std::function<void()>& meanwhile);

 private:
  struct Peer {
    std::uint32_t aggregator = 0;
    std::vector<std::uint32_t> sent;  // this aggregator's source cells that the peer needs
    proto::Range received;            // the places in `needed_` of the peer's source cells
  };

  template <class Item>
  std::vector<Item> send_to_owners(const std::vector<Item>& items) const;
  void check_fits(const WeightCounts& counts, const proto::WeightGrids& sizes);
  std::vector<RowSummary> count_terms(const WeightFile& file);
  void load_terms(const WeightFile& file);
  void normalise(const std::vector<RowSummary>& summaries, double min_area);
  void find_peers();
  void load_source_areas(const WeightFile& file);
  void plan_exchange();

  const AggregatorGroup& group_;
  ThreadPool& threads_;
  proto::Subset stored_;  // of the destination grid
  std::uint64_t memory_;
  std::uint64_t most_bytes_;
  std::uint64_t destination_cells_;  // that are stored
  std::uint64_t source_cells_;
  std::uint64_t source_part_;
  std::uint64_t destination_part_;
  std::uint64_t bytes_ = 0;
  bool for_totals_;
  std::map<std::string, proto::MissingValues> sources_;  // see LoadWeights

  std::vector<Term> terms_;  // in the order of `rows_`; a column is a place in `needed_`
  std::vector<Row> rows_;
  MapTraits traits_;
  std::uint64_t digest_ = 0;
  std::vector<Peer> peers_;
  std::uint64_t needed_cells_ = 0;

  struct alignas(tile_bytes_per_cell) TileCell {
    std::array<std::byte, tile_bytes_per_cell> bytes;
  };
  std::optional<proto::Arena> arena_;  // for its huge pages, which make scattered reads faster
  proto::Arena::Buffer buffers_;
  TileCell* tile_ = nullptr;    // the planes, one after another
  TileCell* needed_ = nullptr;  // the planes' values of each needed source cell, side by side
  TileCell* sent_ = nullptr;    // likewise, for the other aggregators
  std::byte* results_ = nullptr;
  std::vector<std::pair<std::span<const std::uint32_t>, TileCell*>>
      interleavings_;  // cells, and where they go
  std::vector<AggregatorGroup::PeerBuffer> sends_;
  std::vector<AggregatorGroup::PeerBuffer> receives_;
  std::uint64_t result_bytes_ = 0;
};

}  // namespace millrace::server
