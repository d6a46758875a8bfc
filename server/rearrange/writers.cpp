#include "server/rearrange/writers.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "proto/base/errors.hpp"

namespace millrace::server {
namespace {

using proto::divide_up;
using proto::Range;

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

std::vector<Cut> owners_of(const RecordPlacement& load) {
  std::vector<Cut> cuts;
  for (std::uint32_t owner = 0; owner < load.shares->aggregators(); ++owner) {
    if (const Range share = load.shares->share(owner); !share.empty()) {
      cuts.push_back({.elements = share, .writer = load.owner.value_or(owner)});
    }
  }
  return cuts;
}

std::vector<Move> moves_of(const RecordPlacement& load, std::uint32_t number, std::span<const Cut> cuts) {
  const proto::Shares& shares = *load.shares;
  std::vector<Move> moves;
  for (const auto& [elements, writer] : cuts) {
    const std::uint32_t last_owner = shares.owner_of(elements.end - 1);
    for (std::uint32_t owner = shares.owner_of(elements.begin); owner <= last_owner; ++owner) {
      for (std::uint32_t round = load.first_round; round < load.end_round; ++round) {
        const Range block = shares.block(owner, round);
        const Range both{.begin = std::max(block.begin, elements.begin),
                         .end = std::min(block.end, elements.end)};
        if (!both.empty()) {
          moves.push_back({.load = number,
                           .round = round,
                           .elements = both,
                           .owner = load.owner.value_or(owner),
                           .writer = writer});
        }
      }
    }
  }
  return moves;
}

class WavePlanner {
 public:
  WavePlanner(std::uint32_t aggregator, std::uint32_t aggregators, std::uint64_t capacity)
      : aggregator_(aggregator), capacity_(capacity), staged_(aggregators) {}

  // A load stays within one wave if it can, so that its chunks reach storage whole.
  void add(const RecordPlacement& load, const std::vector<Move>& moves) {
    if (!fresh_ && !fits(load, moves)) {
      begin_wave();
    }
    for (const Move& move : moves) {
      place(load, move);
    }
  }

  std::vector<ExchangePass> finish() && {
    for (ExchangePass& pass : waves_) {
      std::ranges::sort(pass.variables);
      pass.variables.erase(std::unique(pass.variables.begin(), pass.variables.end()), pass.variables.end());
    }
    return std::move(waves_);
  }

 private:
  void begin_wave() {
    std::ranges::fill(staged_, 0);
    fresh_ = true;
  }

  bool fits(const RecordPlacement& load, const std::vector<Move>& moves) const {
    std::map<std::uint32_t, std::uint64_t> added;
    return std::ranges::all_of(moves, [&](const Move& move) {
      const auto fits_on = [&](std::uint32_t aggregator) {
        return staged_[aggregator] + (added[aggregator] += move.elements.size() * load.width) <= capacity_;
      };
      return !move.travels() || (fits_on(move.owner) && fits_on(move.writer));
    });
  }

  void place(const RecordPlacement& load, Move move) {
    const auto next_free = [&](std::uint32_t aggregator) {
      return divide_up(staged_[aggregator], load.width);
    };
    for (const std::uint64_t end = move.elements.end; move.elements.begin < end;
         move.elements = {.begin = move.elements.end, .end = end}) {
      if (move.travels()) {
        const std::uint64_t room = capacity_ / load.width;
        if (std::max(next_free(move.owner), next_free(move.writer)) >= room) {
          begin_wave();
        }
        const std::uint64_t count =
            std::min(move.elements.size(), room - std::max(next_free(move.owner), next_free(move.writer)));
        move.elements.end = move.elements.begin + count;
        move.at_owner = next_free(move.owner) * load.width;
        move.at_writer = next_free(move.writer) * load.width;
        staged_[move.owner] = move.at_owner + count * load.width;
        staged_[move.writer] = move.at_writer + count * load.width;
      }
      record(load, move);
    }
  }

  void record(const RecordPlacement& load, const Move& move) {
    ExchangePass& pass = std::exchange(fresh_, false) ? waves_.emplace_back() : waves_.back();
    if (pass.variables.empty() || pass.variables.back() != load.variable) {
      pass.variables.push_back(load.variable);
    }
    if (move.owner == aggregator_ || move.writer == aggregator_) {
      pass.moves.push_back(move);
    }
  }

  std::uint32_t aggregator_;
  std::uint64_t capacity_;
  std::vector<std::uint64_t> staged_;
  std::vector<ExchangePass> waves_;
  bool fresh_ = true;
};

}  // namespace

std::vector<Cut> writers_of(const RecordPlacement& load, std::uint32_t aggregators, std::uint64_t rotation) {
  const proto::Shares& shares = *load.shares;
  const Layout& layout = load.layout;
  const std::uint64_t bytes = shares.elements() * load.width;
  const Range whole{.begin = load.address(), .end = load.address() + bytes};
  const bool large = !load.owner && divide_up(bytes, layout.unit) >= aggregators && bytes >= layout.unit;
  const auto element_at = [&](std::uint64_t address) { return divide_up(address - whole.begin, load.width); };

  std::vector<Cut> cuts;
  for (std::uint64_t at = whole.begin, end = 0; at < whole.end; at = end) {
    const Range unit = unit_at(layout, at);
    end = std::min(unit.end, whole.end);
    auto writer =
        static_cast<std::uint32_t>((ordinal_of(layout, at) + layout.space + rotation) % aggregators);
    // The last band of a chunked variable may be short, but nothing else lies in it.
    const bool inside = unit.begin == at && (unit.end <= whole.end || layout.space != 0);
    if (layout.only_writer) {
      writer = *layout.only_writer;
      end = whole.end;
    } else if (layout.targets > 1) {
      writer = writer_of_stripe(at / layout.unit, layout.targets, aggregators);
    } else if (large && inside) {
      writer = shares.owner_of((middle({.begin = at, .end = end}) - whole.begin) / load.width);
      const std::uint64_t share_end = whole.begin + shares.share(writer).end * load.width;
      const Range last = unit_at(layout, share_end);
      end = std::max(end, middle(last) < share_end && last.end <= whole.end ? last.end : last.begin);
    }
    if (!cuts.empty() && cuts.back().writer == writer) {
      cuts.back().elements.end = element_at(end);
    } else if (element_at(at) < element_at(end)) {
      cuts.push_back({.elements = {.begin = element_at(at), .end = element_at(end)}, .writer = writer});
    }
  }
  return cuts;
}

std::vector<ExchangePass> plan_passes(std::span<const RecordPlacement> placements, std::uint32_t aggregator,
                                      std::uint32_t aggregators, std::uint64_t exchange_bytes,
                                      std::uint64_t rotation) {
  WavePlanner planner(aggregator, aggregators, exchange_bytes);
  for (std::uint32_t number = 0; number < placements.size(); ++number) {
    const RecordPlacement& load = placements[number];
    planner.add(load, moves_of(load, number,
                               load.in_place ? owners_of(load) : writers_of(load, aggregators, rotation)));
  }
  return std::move(planner).finish();
}

}  // namespace millrace::server
