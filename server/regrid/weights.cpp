#include "server/regrid/weights.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <limits>
#include <mutex>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"
#include "proto/model/elements.hpp"
#include "server/regrid/hand_over.hpp"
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

Subset checked_subset(const wire::LoadWeights& call, const Shape& grid) {
  Subset stored(from_wire(call.stored()));
  if (!std::ranges::equal(stored.cuts(), grid, {}, &proto::Cut::length)) {
    fail(ErrorCode::bounds, "the region is not within the destination grid of ", describe(grid));
  }
  return stored;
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
         exchanged_cells * (tile_bytes_per_cell + sizeof(std::uint32_t)) + 2 * result_bytes(memory) +
         scale_bytes;
}

// The links are read twice. The first reading checks and counts them, so that no memory is taken for weights
// that will be refused.
Weights::Weights(const AggregatorGroup& group, ThreadPool& threads, const WeightFile& file,
                 const wire::LoadWeights& call, std::uint64_t memory, std::uint64_t most_bytes)
    : group_(group),
      threads_(threads),
      stored_(checked_subset(call, file.sizes().destination)),
      memory_(memory),
      most_bytes_(most_bytes),
      destination_cells_(stored_.size()),
      source_cells_(element_count(file.sizes().source)),
      source_part_(divide_up(source_cells_, group.size())),
      destination_part_(divide_up(destination_cells_, group.size())),
      for_totals_(call.for_totals()) {
  for (const wire::LoadWeights::Source& source : call.sources()) {
    sources_.emplace(source.name(), from_wire(source.missing()));
  }
  WeightCounts counts{.source_cells = source_part_, .destination_cells = destination_part_};
  check_fits(counts, file.sizes());
  const std::vector<RowSummary> summaries = count_terms(file);
  counts.links = rows_.back().first_term + rows_.back().terms;
  check_fits(counts, file.sizes());
  group.together([&] { terms_.resize(counts.links); });
  load_terms(file);
  normalise(summaries, call.min_area());
  find_peers();
  if (for_totals_) {
    load_source_areas(file);
  }
  counts.scale_bytes =
      traits_.scales.size() * sizeof(RowScale) + traits_.source_areas.size() * sizeof(double);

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
  bytes_ = group_.largest(counts.bytes(memory_));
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

// Leaves out the items whose rows are not stored. The rows of the result count from the start of this
// aggregator's part.
template <class Item>
std::vector<Item> Weights::send_to_owners(const std::vector<Item>& items) const {
  std::vector<std::vector<Item>> sorted(group_.size());
  Shape rows;
  for (Item item : items) {
    stored_.elements_of(item.row, rows);
    for (const std::uint64_t row : rows) {
      item.row = static_cast<std::uint32_t>(row % destination_part_);
      sorted[row / destination_part_].push_back(item);
    }
  }
  std::vector<Item> own;
  for (const std::vector<Item>& from_one : hand_over(group_, sorted)) {
    own.insert(own.end(), from_one.begin(), from_one.end());
  }
  return own;
}

// Returns the summaries by Row::cell. Within a group, rows of equal length follow each other, so that the
// processor foresees where each one's loop ends.
std::vector<RowSummary> Weights::count_terms(const WeightFile& file) {
  RowSummaries all = summarise_rows(group_, file, for_totals_);
  traits_.gathers = all.gathers;
  digest_ = all.digest;
  std::vector<RowSummary> summaries = send_to_owners(std::exchange(all.rows, {}));
  std::ranges::sort(summaries, {}, &RowSummary::row);
  group_.together([&] {
    summaries.resize(destination_part_);
    rows_.resize(destination_part_);
  });
  for (std::uint32_t cell = 0; cell < rows_.size(); ++cell) {
    rows_[cell].cell = cell;
    rows_[cell].terms = summaries[cell].terms;
  }
  for (std::size_t first = 0; first < rows_.size(); first += rows_per_group) {
    std::ranges::stable_sort(std::span(rows_).subspan(first, std::min(rows_per_group, rows_.size() - first)),
                             {}, &Row::terms);
  }
  for (std::size_t i = 1; i < rows_.size(); ++i) {
    rows_[i].first_term = rows_[i - 1].first_term + rows_[i - 1].terms;
  }
  return summaries;
}

void Weights::load_terms(const WeightFile& file) {
  std::vector<Range> room(rows_.size());
  for (const Row& row : rows_) {
    room[row.cell] = {.begin = row.first_term, .end = row.first_term + row.terms};
  }
  file.for_each_part_of_links([&](std::vector<Link> links) {
    std::erase_if(links, [](const Link& link) { return link.weight == 0; });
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
}

// Sorting a row's terms makes its sum independent of the order in which they arrived. The valid fraction of a
// destination cell is its valid weight, times the fraction that the source grid covers.
void Weights::normalise(const std::vector<RowSummary>& summaries, double min_area) {
  traits_.has_gains =
      group_.any(std::ranges::any_of(summaries, [](const RowSummary& each) { return each.divisor != 0; }));
  traits_.has_negative_weights =
      std::ranges::any_of(terms_, [](const Term& term) { return term.weight < 0; });
  traits_.scales.resize(traits_.has_gains || for_totals_ ? rows_.size() : 0);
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
    const RowSummary& summary = summaries[row.cell];
    row.least = std::max((min_area - area_tolerance) / summary.covered, least_weight);
    if (!traits_.scales.empty()) {
      traits_.scales[row.cell] = {.gain = summary.divisor == 0 ? 1 : sum / summary.divisor,
                                  .overlap = sum * summary.area};
    }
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

// A conservative map gives away no more of a source cell than its area. The owners check that.
void Weights::load_source_areas(const WeightFile& file) {
  std::vector<double> shared(needed_cells_);
  for (const Row& row : rows_) {
    for (const Term& term : std::span(terms_).subspan(row.first_term, row.terms)) {
      shared[term.column] += term.weight * traits_.scales[row.cell].overlap;
    }
  }
  std::vector<double> areas = file.source_areas();
  areas.resize(source_part_);
  std::vector<std::vector<double>> to_owners(group_.size());
  std::vector<std::vector<double>> to_users(group_.size());
  for (const Peer& peer : peers_) {
    const std::span own = std::span(shared).subspan(peer.received.begin, peer.received.size());
    to_owners[peer.aggregator].assign(own.begin(), own.end());
    for (const std::uint32_t cell : peer.sent) {
      to_users[peer.aggregator].push_back(areas[cell]);
    }
  }
  for (const std::vector<double>& from_one : hand_over(group_, to_users)) {
    traits_.source_areas.insert(traits_.source_areas.end(), from_one.begin(), from_one.end());
  }
  const bool may_repeat_cells = stored_.dimensions().size() == 1 && stored_.cuts().front().picked;
  const std::vector<std::vector<double>> taken = hand_over(group_, to_owners);
  group_.together([&] {
    std::vector<double> given(source_part_);
    for (const Peer& peer : peers_) {
      for (std::size_t i = 0; i < peer.sent.size(); ++i) {
        given[peer.sent[i]] += taken[peer.aggregator][i];
      }
    }
    for (const Peer& peer : peers_) {
      for (const std::uint32_t cell : peer.sent) {
        if (!(areas[cell] > 0 && given[cell] != 0 &&
              (may_repeat_cells || given[cell] <= 1.01 * areas[cell]))) {
          fail(ErrorCode::unsupported, "it cannot keep totals (area: sum): source cell ",
               group_.rank() * source_part_ + cell + 1, " has the area ", areas[cell],
               ", and its weights add up to ", given[cell]);
        }
      }
    }
  });
}

// netCDF's default for reals marks what nobody wrote, whatever the variable's own fill value is.
PlaneSource Weights::source_of(const Variable& variable) const {
  const Packing packing = Packing::of(variable.attributes);
  const auto given = sources_.find(variable.name);
  PlaneSource source{.name = variable.name,
                     .missing = given != sources_.end()
                                    ? given->second
                                    : MissingValues::of(variable.type, variable.attributes),
                     .quantity = quantity_of(variable.attributes),
                     .zero = -packing.offset / packing.scale,
                     .fill = number_in(variable.type, fill_value(variable))};
  source.missing.add_marker(Type::float32, number_in(Type::float64, default_fill(Type::float64)));
  if (source.quantity == Quantity::total && !for_totals_) {
    fail(ErrorCode::invalid, "variable '", variable.name, "' holds totals, but its weights have no areas");
  }
  return source;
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
                                  .map = &traits_,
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
  std::mutex noting;
  const auto pack = [&](std::size_t task) {
    const auto& [cells, target] = interleavings_[task];
    const Interleaved found =
        interleave<Real>(tile, source_part_, next.planes, cells, reinterpret_cast<Real*>(target));
    if (found.some_missing) {
      some_missing = true;
    }
    if (found.undeclared) {
      const std::scoped_lock lock(noting);
      next.undeclared = found.undeclared;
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
        return has_gap(
            std::span(reinterpret_cast<const Real*>(each.bytes.data()), each.bytes.size() / sizeof(Real)));
      });
}

template void Weights::advance(const Tile<float>&, Tile<float>&, const std::function<void()>&);
template void Weights::advance(const Tile<double>&, Tile<double>&, const std::function<void()>&);

}  // namespace millrace::server
