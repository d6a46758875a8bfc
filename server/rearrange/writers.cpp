#include "server/rearrange/writers.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "proto/base/errors.hpp"

namespace millrace::server {
namespace {

using proto::divide_up;
using proto::Range;

constexpr std::uint64_t most_runs_in_pass = 1U << 15;
constexpr std::uint64_t least_scattered_turn = 64U << 10;

Range unit_at(const Layout& layout, std::uint64_t address) {
  const std::uint64_t offset = address % layout.period;
  const std::uint64_t begin = offset - offset % layout.unit;
  const std::uint64_t base = address - offset;
  return {.begin = base + begin, .end = base + begin + std::min(layout.unit, layout.period - begin)};
}

std::uint64_t ordinal_of(const Layout& layout, std::uint64_t address) {
  return address / layout.period * divide_up(layout.period, layout.unit) +
         address % layout.period / layout.unit;
}

std::uint64_t middle(Range unit) {
  return unit.begin + unit.size() / 2;
}

std::uint32_t writer_in_turn(const Layout& layout, std::uint64_t address, std::uint32_t aggregators,
                             std::uint64_t rotation) {
  if (layout.targets > 1) {
    return writer_of_stripe(address / layout.unit, layout.targets, aggregators);
  }
  return static_cast<std::uint32_t>((ordinal_of(layout, address) + layout.space + rotation) % aggregators);
}

bool lies_in_record(const RecordPlacement& placement, Range unit) {
  const std::uint64_t begin = placement.layout.origin + placement.record * placement.layout.record_stride;
  return placement.layout.space == 0 && unit.begin >= begin &&
         unit.end <= begin + placement.record_elements * placement.width;
}

void extend(std::vector<Cut>& cuts, Range elements, std::uint32_t writer) {
  if (!cuts.empty() && cuts.back().writer == writer) {
    cuts.back().elements.end = elements.end;
  } else if (!elements.empty()) {
    cuts.push_back({.elements = elements, .writer = writer});
  }
}

// It goes from unit to unit, and not from run to run, because a run may be one element.
std::vector<Cut> writers_of_scattered(const RecordPlacement& placement, std::uint32_t aggregators,
                                      std::uint64_t rotation) {
  const proto::Region& region = *placement.region;
  Layout layout = placement.layout;
  if (layout.targets <= 1 && layout.period == UINT64_MAX) {
    layout.unit *= divide_up(least_scattered_turn, layout.unit);
  }
  std::vector<Cut> cuts;
  for (std::uint64_t begin = 0; begin < region.size(); begin = cuts.back().elements.end) {
    const std::uint64_t position = region.position_of(begin);
    const std::uint64_t address = placement.address_of(position);
    const std::uint64_t reach = std::min(divide_up(unit_at(layout, address).end - address, placement.width),
                                         placement.record_elements - position % placement.record_elements);
    extend(cuts, {.begin = begin, .end = region.elements_before(position + reach)},
           writer_in_turn(layout, address, aggregators, rotation));
  }
  return cuts;
}

std::vector<Cut> owners_of(const RecordPlacement& placement) {
  std::vector<Cut> cuts;
  for (std::uint32_t owner = 0; owner < placement.shares->aggregators(); ++owner) {
    if (const Range share = placement.shares->share(owner); !share.empty()) {
      cuts.push_back({.elements = share, .writer = placement.owner.value_or(owner)});
    }
  }
  return cuts;
}

std::vector<Move> moves_of(const Planes& planes, bool in_place, std::uint32_t number,
                           std::span<const Cut> cuts) {
  std::vector<Move> moves;
  for (const auto& [elements, writer] : cuts) {
    const std::uint64_t end = std::min(elements.end, planes.numbers.end * planes.elements);
    for (std::uint64_t at = std::max(elements.begin, planes.numbers.begin * planes.elements); at < end;
         at = moves.back().elements.end) {
      const std::uint64_t plane = at / planes.elements;
      const std::uint64_t owner = at % planes.elements / planes.part;
      const std::uint64_t part_end =
          plane * planes.elements + std::min(planes.elements, (owner + 1) * planes.part);
      moves.push_back({.load = number,
                       .round = static_cast<std::uint32_t>(plane - planes.numbers.begin),
                       .elements = {.begin = at, .end = std::min(end, part_end)},
                       .owner = static_cast<std::uint32_t>(owner),
                       .writer = in_place ? static_cast<std::uint32_t>(owner) : writer});
    }
  }
  return moves;
}

std::vector<Move> moves_of(const RecordPlacement& placement, std::uint32_t number,
                           std::span<const Cut> cuts) {
  if (placement.planes) {
    return moves_of(*placement.planes, placement.in_place, number, cuts);
  }
  const proto::Shares& shares = *placement.shares;
  std::vector<Move> moves;
  for (const auto& [elements, writer] : cuts) {
    const std::uint32_t last_owner = shares.owner_of(elements.end - 1);
    for (std::uint32_t owner = shares.owner_of(elements.begin); owner <= last_owner; ++owner) {
      for (std::uint32_t round = placement.first_round; round < placement.end_round; ++round) {
        const Range block = shares.block(owner, round);
        const Range both{.begin = std::max(block.begin, elements.begin),
                         .end = std::min(block.end, elements.end)};
        if (!both.empty()) {
          moves.push_back({.load = number,
                           .round = round,
                           .elements = both,
                           .owner = placement.owner.value_or(owner),
                           .writer = writer});
        }
      }
    }
  }
  return moves;
}

class PassPlanner {
 public:
  PassPlanner(std::uint32_t aggregator, std::uint32_t aggregators, std::uint64_t capacity)
      : aggregator_(aggregator), capacity_(capacity), buffered_(aggregators), runs_(aggregators) {}

  // A record stays within one pass if it can, so that its chunks reach storage whole.
  void add(const RecordPlacement& placement, const std::vector<Move>& moves) {
    if (!starts_pass_ && !fits(placement, moves)) {
      begin_pass();
    }
    for (const Move& move : moves) {
      place(placement, move);
    }
  }

  std::vector<ExchangePass> finish() && {
    for (ExchangePass& pass : passes_) {
      std::ranges::sort(pass.variables);
      pass.variables.erase(std::unique(pass.variables.begin(), pass.variables.end()), pass.variables.end());
    }
    return std::move(passes_);
  }

 private:
  void begin_pass() {
    std::ranges::fill(buffered_, 0);
    std::ranges::fill(runs_, 0);
    starts_pass_ = true;
  }

  bool fits(const RecordPlacement& placement, const std::vector<Move>& moves) const {
    std::map<std::uint32_t, std::uint64_t> added;
    for (const Move& move : moves) {
      if (move.travels()) {
        added[move.writer] += move.elements.size() * placement.width;
      }
      if (move.travels() || placement.is_buffered) {
        added[move.owner] += move.elements.size() * placement.width;
      }
    }
    return std::ranges::all_of(
        added, [&](const auto& each) { return buffered_[each.first] + each.second <= capacity_; });
  }

  void limit_runs(std::uint64_t run_length, Move& move) {
    if (runs_[move.writer] >= most_runs_in_pass) {
      begin_pass();
    }
    const std::uint64_t runs =
        std::min(divide_up(move.elements.size(), run_length), most_runs_in_pass - runs_[move.writer]);
    move.elements.end = std::min(move.elements.end, move.elements.begin + runs * run_length);
    runs_[move.writer] += runs;
  }

  void place(const RecordPlacement& placement, Move move) {
    const auto next_free = [&](std::uint32_t aggregator) {
      return divide_up(buffered_[aggregator], placement.width);
    };
    for (const std::uint64_t end = move.elements.end; move.elements.begin < end;
         move.elements = {.begin = move.elements.end, .end = end}) {
      if (placement.is_scattered()) {
        limit_runs(std::min(placement.region->run_length(), placement.record_elements), move);
      }
      if (move.travels() || placement.is_buffered) {
        const std::uint64_t room = capacity_ / placement.width;
        if (std::max(next_free(move.owner), next_free(move.writer)) >= room) {
          begin_pass();
        }
        const std::uint64_t count =
            std::min(move.elements.size(), room - std::max(next_free(move.owner), next_free(move.writer)));
        move.elements.end = move.elements.begin + count;
        move.at_owner = next_free(move.owner) * placement.width;
        move.at_writer = next_free(move.writer) * placement.width;
        buffered_[move.owner] = move.at_owner + count * placement.width;
        buffered_[move.writer] = move.at_writer + count * placement.width;
      }
      record(placement, move);
    }
  }

  void record(const RecordPlacement& placement, const Move& move) {
    if (starts_pass_) {
      passes_.emplace_back();
      starts_pass_ = false;
    }
    ExchangePass& pass = passes_.back();
    if (pass.variables.empty() || pass.variables.back() != placement.variable) {
      pass.variables.push_back(placement.variable);
    }
    if (move.owner == aggregator_ || move.writer == aggregator_) {
      pass.moves.push_back(move);
    }
  }

  std::uint32_t aggregator_;
  std::uint64_t capacity_;
  std::vector<std::uint64_t> buffered_;  // bytes of each aggregator's exchange buffer that the pass uses
  std::vector<std::uint64_t> runs_;      // of scattered regions, that each writes in the pass
  std::vector<ExchangePass> passes_;
  bool starts_pass_ = true;
};

}  // namespace

std::vector<Cut> writers_of(const RecordPlacement& placement, std::uint32_t aggregators,
                            std::uint64_t rotation) {
  const proto::Shares& shares = *placement.shares;
  const Layout& layout = placement.layout;
  if (layout.only_writer || aggregators == 1) {
    return shares.elements() == 0 ? std::vector<Cut>()
                                  : std::vector{Cut{.elements = {.begin = 0, .end = shares.elements()},
                                                    .writer = layout.only_writer.value_or(0)}};
  }
  if (placement.is_scattered()) {
    return writers_of_scattered(placement, aggregators, rotation);
  }
  const std::uint64_t bytes = shares.elements() * placement.width;
  const Range whole{.begin = placement.address(), .end = placement.address() + bytes};
  const bool large = !placement.owner && !placement.planes && divide_up(bytes, layout.unit) >= aggregators &&
                     bytes >= layout.unit;
  const auto element_at = [&](std::uint64_t address) {
    return divide_up(address - whole.begin, placement.width);
  };

  std::vector<Cut> cuts;
  for (std::uint64_t at = whole.begin, end = 0; at < whole.end; at = end) {
    const Range unit = unit_at(layout, at);
    end = std::min(unit.end, whole.end);
    std::uint32_t writer = writer_in_turn(layout, at, aggregators, rotation);
    // The last band of a chunked variable may be short, but nothing else lies in it.
    const bool inside =
        unit.begin == at && (unit.end <= whole.end || (layout.space != 0 && !placement.region));
    if (layout.targets <= 1 && large && inside) {
      writer = shares.owner_of((middle({.begin = at, .end = end}) - whole.begin) / placement.width);
      const std::uint64_t share_end = whole.begin + shares.share(writer).end * placement.width;
      const Range last = unit_at(layout, share_end);
      end = std::max(end, middle(last) < share_end && last.end <= whole.end ? last.end : last.begin);
    } else if (layout.targets <= 1 && large && placement.is_frame && lies_in_record(placement, unit)) {
      writer = shares.owner_of((middle(unit) + bytes - whole.begin) % bytes / placement.width);
    }
    extend(cuts, {.begin = element_at(at), .end = element_at(end)}, writer);
  }
  return cuts;
}

std::vector<ExchangePass> plan_passes(std::span<const RecordPlacement> placements, std::uint32_t aggregator,
                                      std::uint32_t aggregators, std::uint64_t exchange_bytes,
                                      std::uint64_t rotation) {
  PassPlanner planner(aggregator, aggregators, exchange_bytes);
  for (std::uint32_t number = 0; number < placements.size(); ++number) {
    const RecordPlacement& placement = placements[number];
    planner.add(placement, moves_of(placement, number,
                                    placement.in_place ? owners_of(placement)
                                                       : writers_of(placement, aggregators, rotation)));
  }
  return std::move(planner).finish();
}

}  // namespace millrace::server
