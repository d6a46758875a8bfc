#include "server/rearrange/writers.hpp"

#include <algorithm>
#include <utility>

#include "proto/errors.hpp"

namespace millrace::server {
namespace {

using proto::divide_up;
using proto::Range;

// A writer's own part is copied in beside its neighbours if it is smaller than this: one large write is
// cheaper than several small ones.
constexpr std::uint64_t least_unstaged_bytes = 64U << 10;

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

std::vector<Move> moves_of(const Load& load, std::uint32_t number, std::uint64_t rotation) {
  const proto::Shares& shares = *load.shares;
  std::vector<Move> moves;
  for (const auto& [elements, writer] : writers_of(load, rotation)) {
    const std::uint32_t last_owner = shares.owner_of(elements.end - 1);
    for (std::uint32_t owner = shares.owner_of(elements.begin); owner <= last_owner; ++owner) {
      for (std::uint32_t round = load.first_round; round < load.end_round; ++round) {
        const Range block = shares.block(owner, round);
        const Range both{std::max(block.begin, elements.begin), std::min(block.end, elements.end)};
        if (!both.empty()) {
          const bool staged = owner != writer || both.size() * load.width < least_unstaged_bytes;
          moves.push_back(
              {number, round, both, owner, writer, staged ? std::optional<std::uint64_t>(0) : std::nullopt});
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
    std::uint64_t of_writer = 0;
    for (std::size_t m = 0; m < moves.size() && !fresh_; ++m) {
      of_writer = m > 0 && moves[m].writer == moves[m - 1].writer ? of_writer : 0;
      of_writer += moves[m].staged_at ? moves[m].elements.size() * load.width : 0;
      if (staged_[moves[m].writer] + of_writer > capacity_) {
        begin_wave();
      }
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

  void place(const Load& load, Move move) {
    for (const std::uint64_t end = move.elements.end; move.elements.begin < end;
         move.elements = {move.elements.end, end}) {
      if (move.staged_at) {
        std::uint64_t& staged = staged_[move.writer];
        if (divide_up(staged, load.width) >= capacity_ / load.width) {
          begin_wave();
        }
        move.staged_at = divide_up(staged, load.width) * load.width;
        move.elements.end = std::min(end, move.elements.begin + (capacity_ - *move.staged_at) / load.width);
        staged = *move.staged_at + move.elements.size() * load.width;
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

std::vector<Cut> writers_of(const Load& load, std::uint64_t rotation) {
  const proto::Shares& shares = *load.shares;
  const Layout& layout = load.layout;
  const std::uint64_t bytes = shares.elements() * load.width;
  const Range whole{load.address(), load.address() + bytes};
  const bool large = divide_up(bytes, layout.cell) >= shares.aggregators() && bytes >= layout.cell;
  const auto element_at = [&](std::uint64_t address) { return divide_up(address - whole.begin, load.width); };

  std::vector<Cut> cuts;
  for (std::uint64_t at = whole.begin, end = 0; at < whole.end; at = end) {
    const Range cell = cell_at(layout, at);
    end = std::min(cell.end, whole.end);
    auto writer =
        static_cast<std::uint32_t>((ordinal_of(layout, at) + layout.space + rotation) % shares.aggregators());
    // The last band of a chunked variable may be short, but nothing else lies in it.
    const bool inside = cell.begin == at && (cell.end <= whole.end || layout.space != 0);
    if (layout.only_writer) {
      writer = *layout.only_writer;
      end = whole.end;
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

std::vector<Wave> plan_waves(std::span<const Load> loads, std::uint32_t aggregator,
                             std::uint64_t exchange_bytes, std::uint64_t rotation) {
  WavePlanner planner(aggregator, loads.empty() ? 0 : loads.front().shares->aggregators(), exchange_bytes);
  for (std::uint32_t number = 0; number < loads.size(); ++number) {
    planner.add(loads[number], moves_of(loads[number], number, rotation));
  }
  return std::move(planner).finish();
}

}  // namespace millrace::server
