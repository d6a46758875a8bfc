// Chooses each block's writer from the file's stripe or chunk offsets, and plans the exchange that takes the
// bytes there. Reading uses the same plan.
#pragma once

#include <span>
#include <vector>

#include "proto/model/region.hpp"
#include "proto/model/shares.hpp"
#include "server/rearrange/layout.hpp"

namespace millrace::server {

// Consecutive planes of a record, of which every aggregator holds one part each. The parts lie in the order
// of the aggregators, and the last ones may be short or empty.
struct Planes {
  std::uint64_t elements = 0;  // of one plane
  std::uint64_t part = 0;
  proto::Range numbers;
};

// Some rounds of one region of one variable. Shares, cuts and moves count the elements of that region.
struct RecordPlacement {
  proto::VariableId variable{};
  std::uint64_t record = 0;
  Layout layout;
  std::uint64_t width = 1;
  const proto::Shares* shares = nullptr;
  std::uint32_t first_round = 0;
  std::uint32_t end_round = 1;
  std::optional<std::uint32_t> owner;  // of a whole record, whose `shares` are for a single owner
  bool in_place = false;               // each owner reads its own blocks, whatever the units are
  bool is_buffered = false;  // even the values that stay on their aggregator pass through its exchange buffer
  std::optional<Planes> planes;  // if set, these are moved in place of rounds, and a Move's round counts them

  // For a region that is not the whole record, which is then that of its first element.
  std::optional<proto::Region> region;
  std::uint64_t record_elements = 0;
  bool is_frame = false;  // the batch's regions of this variable are all equal parts of a record, in a row

  // Whether the region's elements do not follow each other within one record.
  bool is_scattered() const {
    return region && (region->runs() > 1 || region->hull().end > (record + 1) * record_elements);
  }

  std::uint64_t address_of(std::uint64_t position) const {
    return layout.origin + position / record_elements * layout.record_stride +
           position % record_elements * width;
  }
  std::uint64_t address() const {
    return region ? address_of(region->hull().begin) : layout.origin + record * layout.record_stride;
  }
};

struct Cut {
  proto::Range elements;
  std::uint32_t writer = 0;
};

// Cuts a region into ranges, each with its writer. If the layout has storage targets, a stripe's target
// decides. Otherwise, in a region with a unit for every aggregator, each unit goes to the aggregator that
// owns its middle, so that few bytes move. So does a unit between two frames. All other units, which hold
// small variables or the boundaries between variables, and those of planes and scattered regions, are
// assigned in turn from `rotation`, so that the load is even. A unit keeps its writer from step to step.
std::vector<Cut> writers_of(const RecordPlacement& placement, std::uint32_t aggregators,
                            std::uint64_t rotation);

// Consecutive elements that have one owner and one writer.
struct Move {
  std::uint32_t load = 0;  // the index of its RecordPlacement
  std::uint32_t round = 0;
  proto::Range elements;
  std::uint32_t owner = 0;
  std::uint32_t writer = 0;

  // Where the values lie in the two exchange buffers, if they pass through those.
  std::uint64_t at_owner = 0;
  std::uint64_t at_writer = 0;

  bool travels() const { return owner != writer; }
};

// One exchange and one collective write.
struct ExchangePass {
  std::vector<proto::VariableId> variables;  // of all aggregators, ascending
  std::vector<Move> moves;                   // from or to this aggregator, by address
};

// `placements` are in the order of (space, address). No aggregator sends and receives more than
// `exchange_bytes` in one pass, and none has more than some ten thousand runs of scattered regions in it.
std::vector<ExchangePass> plan_passes(std::span<const RecordPlacement> placements, std::uint32_t aggregator,
                                      std::uint32_t aggregators, std::uint64_t exchange_bytes,
                                      std::uint64_t rotation);

}  // namespace millrace::server
