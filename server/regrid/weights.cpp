#include "server/regrid/weights.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <limits>

#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"
#include "server/system/settings.hpp"
#include "server/system/timeline.hpp"

namespace millrace::server {
namespace {

using namespace proto;

// A cell that the source covers whole may have weights that add up to a little less than 1.
constexpr double area_tolerance = 1e-6;
constexpr double least_weight = std::numeric_limits<double>::min();

constexpr std::size_t cells_per_task = 32 * rows_per_group;
constexpr std::size_t terms_ahead = 64;

// Collective. Hands `outgoing[a]` to aggregator a, and returns what each aggregator had for this one.
template <class Item>
std::vector<std::vector<Item>> hand_over(const AggregatorGroup& group,
                                         const std::vector<std::vector<Item>>& outgoing) {
  std::vector<std::string> bytes;
  for (const std::vector<Item>& items : outgoing) {
    bytes.emplace_back(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(Item));
  }
  std::vector<std::vector<Item>> incoming;
  for (const std::string& each : group.all_to_all(bytes)) {
    std::vector<Item>& items = incoming.emplace_back(each.size() / sizeof(Item));
    std::ranges::copy(each, reinterpret_cast<char*>(items.data()));
  }
  return incoming;
}

const Slab& checked_region(const Slab& region, const Shape& grid) {
  bool fits = region.start.size() == grid.size() && region.count.size() == grid.size();
  for (std::size_t d = 0; fits && d < grid.size(); ++d) {
    fits = region.start[d] < grid[d] && region.count[d] > 0 && region.count[d] <= grid[d] - region.start[d];
  }
  if (!fits) {
    fail(ErrorCode::bounds, "the region is not within the destination grid of ", describe(grid));
  }
  return region;
}

}  // namespace

WeightCounts WeightCounts::estimate(const WeightGrids& sizes, std::uint32_t aggregators) {
  const std::uint64_t source_cells = divide_up(element_count(sizes.source), aggregators);
  return {.links = divide_up(sizes.links, aggregators),
          .source_cells = source_cells,
          .destination_cells = divide_up(element_count(sizes.destination), aggregators),
          .exchanged_cells = 2 * source_cells - source_cells / aggregators};
}

std::uint64_t WeightCounts::result_bytes(std::uint64_t memory) const {
  const std::uint64_t of_tile = destination_cells * tile_bytes_per_cell;
  return std::max<std::uint64_t>(1, std::min<std::uint64_t>(memory / 64, 4U << 20) / of_tile) * of_tile;
}

std::uint64_t WeightCounts::bytes(std::uint64_t memory) const {
  return links * sizeof(Term) + destination_cells * sizeof(Row) + source_cells * tile_bytes_per_cell +
         exchanged_cells * (tile_bytes_per_cell + sizeof(std::uint32_t)) + 2 * result_bytes(memory);
}

// The links are read twice. The first reading checks and counts them, so that no memory is taken for weights
// that will be refused.
Weights::Weights(const AggregatorGroup& group, ThreadPool& threads, const WeightFile& file,
                 const LoadWeights& call, std::uint64_t memory, std::uint64_t most_bytes)
    : group_(group),
      threads_(threads),
      destination_(file.sizes().destination),
      region_(checked_region(call.region, destination_)),
      memory_(memory),
      most_bytes_(most_bytes),
      destination_cells_(element_count(region_.count)),
      source_cells_(element_count(file.sizes().source)),
      source_part_(divide_up(source_cells_, group.size())),
      destination_part_(divide_up(destination_cells_, group.size())) {
  WeightCounts counts{.source_cells = source_part_, .destination_cells = destination_part_};
  check_fits(counts, file.sizes());
  count_terms(file);
  counts.links = rows_.back().first_term + rows_.back().terms;
  check_fits(counts, file.sizes());
  group.together([&] { terms_.resize(counts.links); });
  load_terms(file);
  set_least_weights(file, call.min_area);
  find_peers();

  std::uint64_t sent_cells = 0;
  for (const Peer& peer : peers_) {
    sent_cells += peer.aggregator == group.rank() ? 0 : peer.sent.size();
  }
  counts.exchanged_cells = needed_cells_ + sent_cells;
  check_fits(counts, file.sizes());
  result_bytes_ = counts.result_bytes(memory);
  group.together([&] {
    const std::uint64_t bytes =
        (source_part_ + counts.exchanged_cells) * sizeof(TileCell) + 2 * result_bytes_;
    buffers_ = arena_.emplace(bytes, Arena::Sharing::none).allocate(bytes);
  });
  tile_ = reinterpret_cast<TileCell*>(buffers_.get());
  needed_ = tile_ + source_part_;
  sent_ = needed_ + needed_cells_;
  results_ = reinterpret_cast<std::byte*>(sent_ + sent_cells);
  plan_exchange();
}

void Weights::check_fits(const WeightCounts& counts, const WeightGrids& sizes) {
  bytes_ = counts.bytes(memory_);
  group_.maximum({&bytes_, 1});
  if (bytes_ <= most_bytes_) {
    return;
  }
  const WeightCounts estimate = WeightCounts::estimate(sizes, group_.size());
  const std::uint64_t of_others = MemoryPlan(memory_).most_for_weights() - most_bytes_;
  std::uint64_t enough = std::bit_ceil(memory_ + 1);
  while (MemoryPlan(enough).most_for_weights() <
         of_others + std::max(bytes_, estimate.bytes(enough)) / 3 * 4) {
    enough *= 2;
  }
  fail(ErrorCode::unsupported, "the weights take at least ", format_size(bytes_),
       " on an aggregator, but only ", format_size(most_bytes_),
       " of --memory is free for weights; raise --memory to ", format_size(enough), ", or add aggregators");
}

// Leaves out the links that add nothing, or lie outside the region. The rows of the result count from the
// start of each aggregator's part.
std::vector<std::vector<Link>> Weights::by_aggregator(const std::vector<Link>& links) const {
  std::vector<std::vector<Link>> sorted(group_.size());
  const bool is_flat = destination_.size() == 1;
  for (const Link& link : links) {
    // An index before the region's start wraps around, and so is beyond its end.
    const std::uint64_t y = is_flat ? 0 : link.row / destination_.back() - region_.start.front();
    const std::uint64_t x = link.row % destination_.back() - region_.start.back();
    if (link.weight != 0 && y < region_.count.front() && x < region_.count.back()) {
      const std::uint64_t row = y * region_.count.back() + x;
      sorted[row / destination_part_].push_back({.row = static_cast<std::uint32_t>(row % destination_part_),
                                                 .column = link.column,
                                                 .weight = link.weight});
    }
  }
  return sorted;
}

std::vector<Link> Weights::send_to_owners(const std::vector<Link>& links) const {
  std::vector<Link> own;
  for (const std::vector<Link>& from_one : hand_over(group_, by_aggregator(links))) {
    own.insert(own.end(), from_one.begin(), from_one.end());
  }
  return own;
}

// Within a group, rows of equal length follow each other, so that the processor foresees where each one's
// loop ends.
void Weights::count_terms(const WeightFile& file) {
  group_.together([&] { rows_.resize(destination_part_); });
  file.for_each_part_of_links([&](const std::vector<Link>& links) {
    for (const Link& link : send_to_owners(links)) {
      ++rows_[link.row].terms;
    }
  });
  for (std::uint32_t cell = 0; cell < rows_.size(); ++cell) {
    rows_[cell].cell = cell;
  }
  for (std::size_t first = 0; first < rows_.size(); first += rows_per_group) {
    std::ranges::stable_sort(std::span(rows_).subspan(first, std::min(rows_per_group, rows_.size() - first)),
                             {}, &Row::terms);
  }
  for (std::size_t i = 1; i < rows_.size(); ++i) {
    rows_[i].first_term = rows_[i - 1].first_term + rows_[i - 1].terms;
  }
}

// Sorting a row's terms makes its sum independent of the order in which they arrived.
void Weights::load_terms(const WeightFile& file) {
  std::vector<Range> room(rows_.size());
  for (const Row& row : rows_) {
    room[row.cell] = {.begin = row.first_term, .end = row.first_term + row.terms};
  }
  file.for_each_part_of_links([&](const std::vector<Link>& links) {
    const std::vector<Link> own = send_to_owners(links);
    group_.together([&] {
      for (const Link& link : own) {
        if (room[link.row].empty()) {
          fail(ErrorCode::bad_file, "it changed while it was read");
        }
        terms_[room[link.row].begin] = {.column = link.column, .weight = link.weight};
        ++room[link.row].begin;
      }
    });
  });
  for (Row& row : rows_) {
    const std::span terms = std::span(terms_).subspan(row.first_term, row.terms);
    std::ranges::sort(terms, {}, [](const Term& term) { return std::pair(term.column, term.weight); });
    double sum = 0;
    for (const Term& term : terms) {
      sum += term.weight;
    }
    for (Term& term : terms) {
      term.weight = sum > 0 ? term.weight / sum : 0;
      row.total += term.weight;
    }
  }
}

// The valid fraction of a destination cell is its valid weight, times the fraction that the source grid
// covers. That holds however the file's weights are normalised.
void Weights::set_least_weights(const WeightFile& file, double min_area) {
  std::vector<double> covered(rows_.size(), 1);
  if (min_area > 0) {
    file.for_each_part_of_coverage([&](const std::vector<Link>& cells) {
      for (const Link& cell : send_to_owners(cells)) {
        covered[cell.row] = cell.weight > 0 ? std::min(cell.weight, 1.0) : 1;
      }
    });
  }
  for (Row& row : rows_) {
    row.least = std::max((min_area - area_tolerance) / covered[row.cell], least_weight);
  }
}

// Numbers the needed source cells in ascending order, and tells their owners.
void Weights::find_peers() {
  std::vector<std::uint32_t> needed(terms_.size());
  std::ranges::transform(terms_, needed.begin(), &Term::column);
  std::ranges::sort(needed);
  needed.erase(std::unique(needed.begin(), needed.end()), needed.end());
  for (Term& term : terms_) {
    term.column = static_cast<std::uint32_t>(std::ranges::lower_bound(needed, term.column) - needed.begin());
  }
  for (std::size_t i = 0; i + terms_ahead < terms_.size(); ++i) {
    terms_[i].column_ahead = terms_[i + terms_ahead].column;
  }
  std::vector<std::vector<std::uint32_t>> wanted(group_.size());
  for (const std::uint32_t cell : needed) {
    wanted[cell / source_part_].push_back(static_cast<std::uint32_t>(cell % source_part_));
  }
  std::vector<std::vector<std::uint32_t>> asked = hand_over(group_, wanted);
  for (std::uint32_t peer = 0; peer < group_.size(); ++peer) {
    const Range received{.begin = needed_cells_, .end = needed_cells_ + wanted[peer].size()};
    needed_cells_ = received.end;
    if (!received.empty() || !asked[peer].empty()) {
      peers_.push_back({.aggregator = peer, .sent = std::move(asked[peer]), .received = received});
    }
  }
}

void Weights::plan_exchange() {
  TileCell* next_sent = sent_;
  for (const Peer& peer : peers_) {
    const std::span received(needed_ + peer.received.begin, peer.received.size());
    TileCell* target = received.data();
    if (peer.aggregator != group_.rank()) {
      target = next_sent;
      next_sent += peer.sent.size();
      sends_.push_back(
          {.peer = peer.aggregator, .bytes = std::as_writable_bytes(std::span(target, next_sent))});
      receives_.push_back({.peer = peer.aggregator, .bytes = std::as_writable_bytes(received)});
    }
    for (std::size_t first = 0; first < peer.sent.size(); first += cells_per_task) {
      interleavings_.emplace_back(
          std::span(peer.sent).subspan(first, std::min(cells_per_task, peer.sent.size() - first)),
          target + first);
    }
  }
}

template <class Real>
void Weights::advance(const Tile<Real>& previous, Tile<Real>& next, const std::function<void()>& meanwhile) {
  const PhaseTimer timed(Phase::regrid);
  const WeightedMeans<Real> means{.terms = terms_,
                                  .values = reinterpret_cast<const Real*>(needed_),
                                  .some_missing = previous.some_missing,
                                  .planes = previous.planes,
                                  .results = previous.results,
                                  .stride = destination_part_};
  const auto sum = [&](std::size_t task) {
    const std::size_t first = task * cells_per_task;
    means.compute(std::span(rows_).subspan(first, std::min(cells_per_task, rows_.size() - first)), first);
  };
  Real* const tile = reinterpret_cast<Real*>(tile_);
  const auto assemble = [&](std::size_t plane) { next.assemble(plane, tile + plane * source_part_); };
  std::atomic<bool> some_missing = false;
  const auto pack = [&](std::size_t task) {
    const auto& [cells, target] = interleavings_[task];
    const bool found =
        interleave<Real>(tile, source_part_, next.planes, cells, reinterpret_cast<Real*>(target));
    if (found) {
      some_missing = true;
    }
  };
  const std::array<ThreadPool::Loop, 3> loops{
      {{.count = previous.planes.empty() ? 0 : divide_up(rows_.size(), cells_per_task), .body = sum},
       {.count = next.assemble ? next.planes.size() : 0, .body = assemble},
       {.count = next.planes.empty() ? 0 : interleavings_.size(), .body = pack}}};
  threads_.run(loops, meanwhile);
  if (next.planes.empty()) {
    return;
  }
  group_.exchange(sends_, receives_);
  next.some_missing =
      some_missing || std::ranges::any_of(receives_, [](const AggregatorGroup::PeerBuffer& each) {
        return has_nan(
            std::span(reinterpret_cast<const Real*>(each.bytes.data()), each.bytes.size() / sizeof(Real)));
      });
}

template void Weights::advance(const Tile<float>&, Tile<float>&, const std::function<void()>&);
template void Weights::advance(const Tile<double>&, Tile<double>&, const std::function<void()>&);

}  // namespace millrace::server
