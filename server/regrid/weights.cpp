#include "server/regrid/weights.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"
#include "server/system/timeline.hpp"

namespace millrace::server {
namespace {

using namespace proto;

// A cell that the source covers whole may have weights that add up to a little less than 1.
constexpr double area_tolerance = 1e-6;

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

std::uint64_t WeightCounts::result_bytes(std::uint64_t memory) const {
  const std::uint64_t of_tile = destination_cells * tile_bytes_per_cell;
  return std::max<std::uint64_t>(1, std::min<std::uint64_t>(memory / 32, 8U << 20) / of_tile) * of_tile;
}

std::uint64_t WeightCounts::bytes(std::uint64_t memory) const {
  return links * sizeof(Link) + destination_cells * sizeof(RowSums) + source_cells * tile_bytes_per_cell +
         exchanged_cells * (tile_bytes_per_cell + sizeof(std::uint32_t)) + result_bytes(memory);
}

// The links are read twice. The first reading checks and counts them, so that nothing large is allocated for
// weights that will be refused.
Weights::Weights(const AggregatorGroup& group, const WeightFile& file, const LoadWeights& call,
                 std::uint64_t memory, std::uint64_t most_bytes)
    : group_(group),
      destination_(file.sizes().destination),
      region_(checked_region(call.region, destination_)),
      memory_(memory),
      most_bytes_(most_bytes),
      destination_cells_(element_count(region_.count)),
      source_part_(divide_up(element_count(file.sizes().source), group.size())),
      destination_part_(divide_up(destination_cells_, group.size())) {
  WeightCounts counts{.source_cells = source_part_, .destination_cells = destination_part_};
  check_fits(counts);
  std::vector<std::uint64_t> links_of(group.size());
  file.for_each_part_of_links([&](const std::vector<Link>& links) {
    const std::vector<std::vector<Link>> sorted = by_aggregator(links);
    for (std::size_t owner = 0; owner < sorted.size(); ++owner) {
      links_of[owner] += sorted[owner].size();
    }
  });
  group.sum(links_of);
  counts.links = links_of[group.rank()];
  check_fits(counts);

  group.together([&] { links_.reserve(counts.links); });
  file.for_each_part_of_links([&](const std::vector<Link>& links) {
    const std::vector<Link> own = send_to_owners(links);
    links_.insert(links_.end(), own.begin(), own.end());
  });
  std::ranges::sort(links_, {}, [](const Link& link) {
    return std::pair(std::uint64_t{link.row} << 32U | link.column, link.weight);
  });
  sum_rows(file, call.min_area);
  find_peers();

  std::uint64_t sent_cells = 0;
  for (const Peer& peer : peers_) {
    sent_cells += peer.aggregator == group.rank() ? 0 : peer.sent.size();
  }
  counts.exchanged_cells = needed_cells_ + sent_cells;
  check_fits(counts);
  result_bytes_ = counts.result_bytes(memory);
  group.together([&] {
    tile_ = std::make_unique_for_overwrite<std::byte[]>(source_part_ * tile_bytes_per_cell);
    sent_ = std::make_unique_for_overwrite<std::byte[]>(sent_cells * tile_bytes_per_cell);
    needed_ = std::make_unique_for_overwrite<std::byte[]>(needed_cells_ * tile_bytes_per_cell);
    results_ = std::make_unique_for_overwrite<std::byte[]>(result_bytes_);
  });
}

void Weights::check_fits(const WeightCounts& counts) {
  bytes_ = counts.bytes(memory_);
  group_.maximum({&bytes_, 1});
  if (bytes_ > most_bytes_) {
    fail(ErrorCode::unsupported, "the weights take at least ", format_size(bytes_),
         " on an aggregator, but only ", format_size(most_bytes_), " of --memory ", format_size(memory_),
         " is free for weights; raise --memory or --aggregators");
  }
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

// The valid fraction of a destination cell is its valid weight over its total weight, times the fraction that
// the source grid covers. That holds however the file's weights are normalised.
void Weights::sum_rows(const WeightFile& file, double min_area) {
  rows_.resize(destination_part_);
  for (const Link& link : links_) {
    ++rows_[link.row].end;
    rows_[link.row].total += link.weight;
  }
  std::uint64_t end = 0;
  for (RowSums& row : rows_) {
    end += row.end;
    row.end = end;
    row.least = (min_area - area_tolerance) * std::abs(row.total);
  }
  if (min_area > 0) {
    file.for_each_part_of_coverage([&](const std::vector<Link>& cells) {
      for (const Link& cell : send_to_owners(cells)) {
        rows_[cell.row].least /= cell.weight > 0 ? std::min(cell.weight, 1.0) : 1;
      }
    });
  }
  for (RowSums& row : rows_) {
    row.least = std::max(row.least, std::numeric_limits<double>::min());
  }
}

// Numbers the needed source cells in ascending order, and tells their owners.
void Weights::find_peers() {
  std::vector<std::uint32_t> needed(links_.size());
  std::ranges::transform(links_, needed.begin(), &Link::column);
  std::ranges::sort(needed);
  needed.erase(std::unique(needed.begin(), needed.end()), needed.end());
  for (Link& link : links_) {
    link.column = static_cast<std::uint32_t>(std::ranges::lower_bound(needed, link.column) - needed.begin());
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

template <class Real>
void Weights::apply(std::span<const MissingValues<Real>> planes, Real* results) {
  const PhaseTimer timed(Phase::regrid);
  std::vector<AggregatorGroup::PeerBuffer> sends;
  std::vector<AggregatorGroup::PeerBuffer> receives;
  std::byte* next_sent = sent_.get();
  for (const Peer& peer : peers_) {
    const std::span received(needed_.get() + peer.received.begin * tile_bytes_per_cell,
                             peer.received.size() * tile_bytes_per_cell);
    std::byte* target = received.data();
    if (peer.aggregator != group_.rank()) {
      target = next_sent;
      next_sent += peer.sent.size() * tile_bytes_per_cell;
      sends.push_back({.peer = peer.aggregator, .bytes = {target, next_sent}});
      receives.push_back({.peer = peer.aggregator, .bytes = received});
    }
    interleave(reinterpret_cast<const Real*>(tile()), source_part_, planes, peer.sent,
               reinterpret_cast<Real*>(target));
  }
  group_.exchange(sends, receives);
  const std::span values(reinterpret_cast<const Real*>(needed_.get()), needed_cells_ * planes_per_tile<Real>);
  weighted_means<Real>(links_, rows_, values, planes, results, destination_part_);
}

template void Weights::apply(std::span<const MissingValues<float>>, float*);
template void Weights::apply(std::span<const MissingValues<double>>, double*);

}  // namespace millrace::server
