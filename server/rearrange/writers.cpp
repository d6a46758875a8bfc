#include "server/rearrange/writers.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "proto/errors.hpp"

namespace millrace::server {
namespace {

using proto::divide_up;
using proto::Range;

Range cell_at(const Layout& layout, std::uint64_t address) {
  const std::uint64_t offset = address % layout.period;
  const std::uint64_t begin = offset - offset % layout.cell;
  const std::uint64_t base = address - offset;
  return {base + begin, base + begin + std::min(layout.cell, layout.period - begin)};
}

std::uint64_t ordinal_of(const Layout& layout, std::uint64_t address) {
  return address / layout.period * divide_up(layout.period, layout.cell) +
         address % layout.period / layout.cell;
}

std::uint64_t middle(Range cell) {
  return cell.begin + cell.size() / 2;
}

std::vector<Cut> owners_of(const Load& load) {
  std::vector<Cut> cuts;
  for (std::uint32_t owner = 0; owner < load.shares->aggregators(); ++owner) {
    if (const Range share = load.shares->share(owner); !share.empty()) {
      cuts.push_back({share, load.owner.value_or(owner)});
    }
  }
  return cuts;
}

std::vector<Move> moves_of(const Load& load, std::uint32_t number, std::span<const Cut> cuts) {
  const proto::Shares& shares = *load.shares;
  std::vector<Move> moves;
  for (const auto& [elements, writer] : cuts) {
    const std::uint32_t last_owner = shares.owner_of(elements.end - 1);
    for (std::uint32_t owner = shares.owner_of(elements.begin); owner <= last_owner; ++owner) {
      for (std::uint32_t round = load.first_round; round < load.end_round; ++round) {
        const Range block = shares.block(owner, round);
        const Range both{std::max(block.begin, elements.begin), std::min(block.end, elements.end)};
        if (!both.empty()) {
          moves.push_back({number, round, both, load.owner.value_or(owner), writer});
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
  void add(const Load& load, const std::vector<Move>& moves) {
    if (!fresh_ && !fits(load, moves)) {
      begin_wave();
    }
    for (const Move& move : moves) {
      place(load, move);
    }
  }

  std::vector<Wave> finish() && {
    for (Wave& wave : waves_) {
      std::ranges::sort(wave.variables);
      wave.variables.erase(std::unique(wave.variables.begin(), wave.variables.end()), wave.variables.end());
    }
    return std::move(waves_);
  }

 private:
  void begin_wave() {
    std::ranges::fill(staged_, 0);
    fresh_ = true;
  }

  bool fits(const Load& load, const std::vector<Move>& moves) const {
    std::map<std::uint32_t, std::uint64_t> added;
    return std::ranges::all_of(moves, [&](const Move& move) {
      const auto fits_on = [&](std::uint32_t aggregator) {
        return staged_[aggregator] + (added[aggregator] += move.elements.size() * load.width) <= capacity_;
      };
      return !move.travels() || (fits_on(move.owner) && fits_on(move.writer));
    });
  }

  void place(const Load& load, Move move) {
    const auto next_free = [&](std::uint32_t aggregator) {
      return divide_up(staged_[aggregator], load.width);
    };
    for (const std::uint64_t end = move.elements.end; move.elements.begin < end;
         move.elements = {move.elements.end, end}) {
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

  void record(const Load& load, const Move& move) {
    Wave& wave = std::exchange(fresh_, false) ? waves_.emplace_back() : waves_.back();
    if (wave.variables.empty() || wave.variables.back() != load.variable) {
      wave.variables.push_back(load.variable);
    }
    if (move.owner == aggregator_ || move.writer == aggregator_) {
      wave.moves.push_back(move);
    }
  }

  std::uint32_t aggregator_;
  std::uint64_t capacity_;
  std::vector<std::uint64_t> staged_;
  std::vector<Wave> waves_;
  bool fresh_ = true;
};

}  // namespace

std::vector<Cut> writers_of(const Load& load, std::uint32_t aggregators, std::uint64_t rotation) {
  const proto::Shares& shares = *load.shares;
  const Layout& layout = load.layout;
  const std::uint64_t bytes = shares.elements() * load.width;
  const Range whole{load.address(), load.address() + bytes};
  const bool large = !load.owner && divide_up(bytes, layout.cell) >= aggregators && bytes >= layout.cell;
  const auto element_at = [&](std::uint64_t address) { return divide_up(address - whole.begin, load.width); };

  std::vector<Cut> cuts;
  for (std::uint64_t at = whole.begin, end = 0; at < whole.end; at = end) {
    const Range cell = cell_at(layout, at);
    end = std::min(cell.end, whole.end);
    auto writer =
        static_cast<std::uint32_t>((ordinal_of(layout, at) + layout.space + rotation) % aggregators);
    // The last band of a chunked variable may be short, but nothing else lies in it.
    const bool inside = cell.begin == at && (cell.end <= whole.end || layout.space != 0);
    if (layout.only_writer) {
      writer = *layout.only_writer;
      end = whole.end;
    } else if (layout.targets > 1) {
      writer = writer_of_stripe(at / layout.cell, layout.targets, aggregators);
    } else if (large && inside) {
      writer = shares.owner_of((middle({at, end}) - whole.begin) / load.width);
      const std::uint64_t share_end = whole.begin + shares.share(writer).end * load.width;
      const Range last = cell_at(layout, share_end);
      end = std::max(end, middle(last) < share_end && last.end <= whole.end ? last.end : last.begin);
    }
    if (!cuts.empty() && cuts.back().writer == writer) {
      cuts.back().elements.end = element_at(end);
    } else if (element_at(at) < element_at(end)) {
      cuts.push_back({{element_at(at), element_at(end)}, writer});
    }
  }
  return cuts;
}

std::vector<Wave> plan_waves(std::span<const Load> loads, std::uint32_t aggregator, std::uint32_t aggregators,
                             std::uint64_t exchange_bytes, std::uint64_t rotation) {
  WavePlanner planner(aggregator, aggregators, exchange_bytes);
  for (std::uint32_t number = 0; number < loads.size(); ++number) {
    const Load& load = loads[number];
    planner.add(load, moves_of(load, number,
                               load.in_place ? owners_of(load) : writers_of(load, aggregators, rotation)));
  }
  return std::move(planner).finish();
}

}  // namespace millrace::server
