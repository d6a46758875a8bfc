#include "server/forecast/forecast.hpp"

#include <algorithm>

#include "proto/base/errors.hpp"
#include "server/rearrange/map_registration.hpp"
#include "server/rearrange/writers.hpp"
#include "server/regrid/weights.hpp"
#include "server/sequencer/budget.hpp"
#include "server/storage/hdf5/chunking.hpp"

namespace millrace::server {
namespace {

using namespace proto;
using Counts = std::vector<std::uint64_t>;

constexpr JobId only_job{};

// Finds the owners of a rank's cells by bisection, which is quick if only a few aggregators own them.
class OwnerSearch {
 public:
  OwnerSearch(const Shape& shape, std::uint32_t aggregators) {
    const Shares shares(shape, aggregators);
    for (std::uint32_t owner = 0; owner < aggregators; ++owner) {
      boundaries_.push_back(shares.share(owner).begin);
    }
    boundaries_.push_back(shares.elements());
  }

  // Calls `visit(owner, cells)` for each aggregator that owns some of the rank's cells.
  template <class Visit>
  void for_each_owner(const CellCounter& below, const Visit& visit) const {
    halve(below, {0, boundaries_.size() - 1}, {0, below(boundaries_.back())}, visit);
  }

 private:
  template <class Visit>
  // NOLINTNEXTLINE(misc-no-recursion): as deep as the number of aggregators has bits
  void halve(const CellCounter& below, Range owners, Range cells, const Visit& visit) const {
    if (cells.empty()) {
      return;
    }
    if (owners.size() == 1) {
      visit(owners.begin, cells.size());
      return;
    }
    const std::uint64_t middle = owners.begin + owners.size() / 2;
    const std::uint64_t before = below(boundaries_[middle]);
    halve(below, {owners.begin, middle}, {cells.begin, before}, visit);
    halve(below, {middle, owners.end}, {before, cells.end}, visit);
  }

  Counts boundaries_;
};

// One map's cells and ranks, for each aggregator.
struct Tally {
  Tally(const PlannedMap& map, std::uint32_t ranks, std::uint32_t aggregators)
      : owned(aggregators),
        homed(aggregators),
        kept(aggregators),
        senders(aggregators),
        own_ranks(aggregators) {
    const OwnerSearch search(map.shape, aggregators);
    for (std::uint32_t rank = 0; rank < ranks; ++rank) {
      const std::uint32_t home = home_of(rank, ranks, aggregators);
      const std::uint64_t before = homed[home];
      search.for_each_owner(map.counter_of(rank), [&](std::uint64_t owner, std::uint64_t cells) {
        owned[owner] += cells;
        ++senders[owner];
        homed[home] += cells;
        kept[home] += owner == home ? cells : 0;
      });
      own_ranks[home] += homed[home] > before ? 1 : 0;
    }
  }

  Traffic traffic() const {
    Traffic traffic{.most_senders = std::ranges::max(senders), .most_own_ranks = std::ranges::max(own_ranks)};
    for (std::size_t home = 0; home < homed.size(); ++home) {
      traffic.elements += homed[home];
      traffic.elements_away += homed[home] - kept[home];
    }
    return traffic;
  }

  // What the subset rearranger holds beside the aggregator's share: on its way out, and on its way in.
  std::uint64_t relayed(std::uint32_t aggregator) const {
    return homed[aggregator] + owned[aggregator] - 2 * kept[aggregator];
  }

  Counts owned;  // cells of its share that some rank holds
  Counts homed;  // cells of the ranks whose home it is
  Counts kept;   // cells that are both
  Counts senders;
  Counts own_ranks;
};

// Decides as register_map() does, but assumes that the relayed cells are spread evenly over the rounds.
bool uses_subset(const Tally& tally, const Shares& shares, const wire::JobLimits& job_limits,
                 Rearranger wanted) {
  std::uint64_t peak = 0;
  for (std::uint32_t aggregator = 0; aggregator < shares.aggregators(); ++aggregator) {
    peak = std::max(peak, shares.block(aggregator, 0).size() + tally.relayed(aggregator) / shares.rounds());
  }
  const bool chosen =
      wanted == Rearranger::automatic ? prefers_subset(tally.traffic()) : wanted == Rearranger::subset;
  return chosen && peak * sizeof(double) <= job_limits.reserved_bytes();
}

// For each map, the sum of `amount(id)` over its variables.
template <class Amount>
Counts sum_by_map(const PlannedJob& job, Amount amount) {
  Counts sums(job.maps.size());
  for (std::uint32_t variable = 0; variable < job.map_of_variable.size(); ++variable) {
    if (const std::optional<std::size_t> map = job.map_of_variable[variable]) {
      sums[*map] += amount(VariableId{variable});
    }
  }
  return sums;
}

std::uint64_t put_bytes(const PlannedJob& job) {
  std::uint64_t bytes = 0;
  for (std::uint32_t variable = 0; variable < job.map_of_variable.size(); ++variable) {
    const VariableId id{variable};
    if (!job.map_of_variable[variable] && job.schema[id].type != Type::string) {
      bytes += element_count(job.schema.record_shape(id)) * size_of(job.schema[id].type);
    }
  }
  return bytes;
}

// A rank has one connection to its home, and one to each other owner in any map that uses box.
void count_per_rank(const PlannedJob& job, const Counts& bytes, IncomingLoad& inflow) {
  const auto aggregators = static_cast<std::uint32_t>(inflow.connections.size());
  std::vector<OwnerSearch> searches;
  for (const PlannedMap& map : job.maps) {
    searches.emplace_back(map.shape, aggregators);
  }
  const Counts variables =
      sum_by_map(job, [&](VariableId id) { return job.schema.has_records(id) ? 1U : 0U; });
  Counts last_caller(aggregators, job.ranks);
  for (std::uint32_t rank = 0; rank < job.ranks; ++rank) {
    std::uint64_t connections = 0;
    const auto connect = [&](std::uint64_t aggregator, std::uint64_t /*cells*/) {
      if (last_caller[aggregator] != rank) {
        last_caller[aggregator] = rank;
        ++inflow.connections[aggregator];
        ++connections;
      }
    };
    connect(home_of(rank, job.ranks, aggregators), 0);
    std::uint64_t own_bytes = 0;
    std::uint64_t own_values = 0;
    for (std::size_t map = 0; map < job.maps.size(); ++map) {
      const CellCounter below = job.maps[map].counter_of(rank);
      const std::uint64_t cells = below(element_count(job.maps[map].shape));
      own_bytes += cells * bytes[map];
      own_values += cells * variables[map];
      if (!inflow.subset[map]) {
        searches[map].for_each_owner(below, connect);
      }
    }
    inflow.most_rank_connections = std::max(inflow.most_rank_connections, connections);
    inflow.most_rank_bytes = std::max(inflow.most_rank_bytes, own_bytes);
    inflow.most_rank_values = std::max(inflow.most_rank_values, own_values);
  }
}

// `origin` is where the variable would lie if it has no chunks.
Layout layout_of(const Schema& schema, VariableId id, std::uint32_t aggregators, std::uint64_t stripe_size,
                 std::uint64_t origin) {
  const Variable& variable = schema[id];
  const bool chunked = schema.has_records(id) || variable.encoding.compression.codec != Codec::none;
  if (!is_netcdf4(schema.format()) || !chunked) {
    return {.origin = origin, .unit = stripe_size};
  }
  const Shape chunks = hdf5::default_chunks(schema, id, aggregators, {stripe_size});
  Layout layout =
      hdf5::banded_layout(schema.shape(id), chunks, schema.has_records(id), size_of(variable.type));
  layout.space = index_of(id) + 1;
  return layout;
}

}  // namespace

IncomingLoad forecast_inflow(const PlannedJob& job, std::uint32_t aggregators, const Settings& settings) {
  const wire::JobLimits job_limits = Budget(settings.memory, settings.most_jobs(), aggregators)
                                         .admit(only_job, job.ranks)
                                         .value_or(wire::JobLimits{});
  const Counts bytes = sum_by_map(job, [&](VariableId id) { return size_of(job.schema[id].type); });
  IncomingLoad inflow{
      .received = Counts(aggregators), .held = Counts(aggregators), .connections = Counts(aggregators)};
  for (std::size_t map = 0; map < job.maps.size(); ++map) {
    const Shares shares(job.maps[map].shape, aggregators, round_elements(job_limits, settings.rearranger));
    const Tally tally(job.maps[map], job.ranks, aggregators);
    const bool subset = uses_subset(tally, shares, job_limits, settings.rearranger);
    inflow.subset.push_back(subset);
    for (std::uint32_t aggregator = 0; aggregator < aggregators; ++aggregator) {
      inflow.received[aggregator] += (subset ? tally.homed : tally.owned)[aggregator] * bytes[map];
      inflow.held[aggregator] +=
          (shares.share(aggregator).size() + (subset ? tally.relayed(aggregator) : 0)) * bytes[map];
    }
  }
  inflow.received[0] += put_bytes(job);
  count_per_rank(job, bytes, inflow);
  return inflow;
}

std::vector<std::uint64_t> forecast_writes(const PlannedJob& job, std::uint32_t aggregators,
                                           std::uint64_t stripe_size, std::uint32_t stripe_count) {
  Counts written(aggregators);
  written[0] = put_bytes(job);
  std::uint64_t origin = 0;
  for (std::uint32_t variable = 0; variable < job.map_of_variable.size(); ++variable) {
    const VariableId id{variable};
    if (const std::optional<std::size_t> map = job.map_of_variable[variable]) {
      const Shares shares(job.maps[*map].shape, aggregators);
      // With storage targets, chunks too are stored by their offsets in the file.
      const Layout by_target{.origin = origin, .unit = stripe_size, .targets = stripe_count};
      const RecordPlacement placement{
          .layout = stripe_count > 1 && stripe_size > 1
                        ? by_target
                        : layout_of(job.schema, id, aggregators, stripe_size, origin),
          .width = size_of(job.schema[id].type),
          .shares = &shares};
      for (const Cut& cut : writers_of(placement, aggregators, 0)) {
        written[cut.writer] += cut.elements.size() * placement.width;
      }
      origin += shares.elements() * placement.width;
    }
  }
  return written;
}

std::uint64_t forecast_weights(const PlannedJob& job, std::uint32_t aggregators, const Settings& settings) {
  return job.weights ? WeightCounts::estimate(*job.weights, aggregators).bytes(settings.memory) : 0;
}

std::uint64_t forecast_allowance(const PlannedJob& job, std::uint32_t aggregators, const Settings& settings) {
  Budget budget(settings.memory, settings.most_jobs(), aggregators);
  budget.admit(only_job, job.ranks);
  budget.hold_weights(only_job, forecast_weights(job, aggregators, settings));
  return budget.allowance(only_job);
}

}  // namespace millrace::server
