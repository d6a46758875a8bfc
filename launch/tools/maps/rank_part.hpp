// How an array is distributed over ranks, and which cells one rank holds.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "launch/tools/maps/map.hpp"
#include "millrace/millrace.hpp"

namespace millrace::launch {

enum class Pattern : std::uint8_t {
  block,       // one contiguous piece each
  roundrobin,  // single cells, dealt in turn
  tile,        // a rectangle of the last two dimensions, through all the others
  random,      // a fixed shuffle of the cells
  map,         // by a file's map of the last dimensions, repeated through the others
  whole,       // not decomposed: rank 0 has it all, and uses put() and get()
};

// Knows the names block, roundrobin, tile and random.
std::optional<Pattern> pattern_named(std::string_view name);

struct Distribution {
  proto::Shape shape;
  Pattern pattern = Pattern::block;
  std::shared_ptr<const Map> map;

  bool operator==(const Distribution&) const = default;

  // The distance between a rank's consecutive cells, or 0 if they are not evenly spaced.
  std::uint64_t stride(std::uint32_t ranks) const;
};

// Counts the rank's cells below an index, without listing them. A shuffle is counted as round-robin, which
// spreads a rank's cells as evenly as a shuffle does on average.
std::function<std::uint64_t(std::uint64_t)> cell_counter(const Distribution& distribution, std::uint32_t rank,
                                                         std::uint32_t ranks);

class RankPart {
 public:
  RankPart(const Distribution& distribution, std::uint32_t rank, std::uint32_t ranks);

  std::size_t size() const { return size_; }

  // In the order of the rank's buffer. A skipped slot is visited with `first` -1 and `count` 1.
  void for_each_run(const std::function<void(std::int64_t first, std::uint64_t count)>& visit) const;

  // Takes as long as a walk through all runs.
  std::int64_t cell_at(std::uint64_t slot) const;

  Decomposition register_with(Connection& io, const DecompositionOptions& options) const;

 private:
  void take_boxes(std::vector<proto::Slab> boxes);

  proto::Shape shape_;
  std::vector<proto::Slab> boxes_;  // the cells are in either `boxes_` or `indices_`
  std::vector<std::int64_t> indices_;
  std::size_t size_ = 0;
};

}  // namespace millrace::launch
