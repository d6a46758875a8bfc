#include "launch/tools/plan/sizing.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"

namespace millrace::launch {
namespace {

constexpr std::uint64_t most_recommended_memory = 16ULL << 30;
constexpr std::uint64_t largest_stripe = 4U << 20;
constexpr std::uint64_t smallest_stripe = 64U << 10;  // Lustre's minimum
constexpr double most_stripes = 2000;                 // Lustre's maximum
constexpr double most_aggregators = 1U << 16;
constexpr double ranks_per_aggregator = 512;
constexpr double tolerable_imbalance = 0.1;

// Limits on ranks x aggregators and variables x aggregators, beyond which a plan would take minutes.
constexpr std::uint64_t most_rank_pairs = 1U << 30;
constexpr std::uint64_t most_variable_pairs = 1U << 26;

double largest(const std::vector<std::uint64_t>& loads) {
  return static_cast<double>(std::ranges::max(loads));
}

server::PlannedJob planned_job(const Workload& workload) {
  const std::uint32_t ranks = workload.choice.clients;
  server::PlannedJob job{.schema = bare_schema(workload.schema), .ranks = ranks};
  std::vector<std::optional<std::size_t>> map_of_distribution;
  for (const Distribution& distribution : workload.assignment.distributions) {
    map_of_distribution.emplace_back();
    if (distribution.pattern != Pattern::whole) {
      map_of_distribution.back() = job.maps.size();
      job.maps.push_back(
          {.shape = distribution.shape, .counter_of = [&distribution, ranks](std::uint32_t rank) {
             return cell_counter(distribution, rank, ranks);
           }});
    }
  }
  for (const std::size_t distribution : workload.assignment.of_array) {
    job.map_of_variable.push_back(map_of_distribution[distribution]);
  }
  return job;
}

// The regridded variables as the aggregators write them. No rank holds them.
server::PlannedJob stored_job(const proto::Schema& output) {
  server::PlannedJob job{.schema = bare_schema(output)};
  for (const Array& array : arrays_of(output)) {
    job.map_of_variable.emplace_back();
    if (array.decomposable && proto::element_count(array.shape) >= least_worth_decomposing) {
      job.map_of_variable.back() = job.maps.size();
      job.maps.push_back({.shape = array.shape});
    }
  }
  return job;
}

// A recommendation leaves a quarter spare, since real weights are not spread evenly.
void make_room_for_weights(const server::PlannedJob& job, const Configuration& configuration,
                           Sizing& sizing) {
  const auto needed = [&] { return server::forecast_weights(job, sizing.aggregators, sizing.settings); };
  const auto room = [&] { return server::MemoryPlan(sizing.settings.memory).most_for_weights(); };
  while (!configuration.was_given("memory") && needed() > room() / 4 * 3) {
    sizing.settings.memory *= 2;
  }
  if (needed() > room()) {
    proto::fail(ErrorCode::invalid, "the weights take ", proto::format_size(needed()),
                " on each aggregator, and --memory has ", proto::format_size(room()),
                " for weights; raise --memory or --aggregators");
  }
}

void check_effort(const Workload& workload, std::uint32_t aggregators) {
  std::uint64_t pairs = 0;
  for (const Distribution& distribution : workload.assignment.distributions) {
    if (distribution.pattern != Pattern::block && distribution.pattern != Pattern::whole) {
      const std::uint64_t cells = proto::element_count(distribution.shape);
      const bool tiled = distribution.pattern == Pattern::tile;
      const std::uint64_t rows =
          tiled ? std::min(cells / distribution.shape.back(), std::uint64_t{aggregators}) : aggregators;
      pairs += std::min(cells, workload.choice.clients * rows);
    }
  }
  if (pairs > most_rank_pairs) {
    proto::fail(ErrorCode::invalid, workload.choice.clients, " ranks and ", aggregators,
                " aggregators can make ", pairs, " pairs with this decomposition; the limit of a plan is ",
                most_rank_pairs);
  }
  if (const std::size_t variables = workload.schema.variables().size();
      variables * aggregators > most_variable_pairs) {
    proto::fail(ErrorCode::invalid, variables, " variables times ", aggregators,
                " aggregators are beyond the limit of a plan, ", most_variable_pairs);
  }
}

// Enough aggregators to store an output in half the interval, or to saturate the file system if that takes
// fewer, and at least one for every `ranks_per_aggregator` ranks.
std::uint32_t aggregators_for(double bytes, std::uint32_t ranks, std::uint32_t stripe_count,
                              const Site& site) {
  const double wanted = bytes / (site.interval.count() / 2);
  const double targets = stripe_count != 0 ? stripe_count * site.target : wanted;
  const double usable = std::min({wanted, site.storage.value_or(wanted), targets});
  const double for_speed = usable / std::min(site.aggregator, site.network);
  const double count = std::ceil(std::max(for_speed, ranks / ranks_per_aggregator));
  return static_cast<std::uint32_t>(std::min({count, static_cast<double>(ranks), most_aggregators}));
}

// Chooses the largest stripe size that balances the aggregators' writes, or else the least unbalanced one.
void choose_stripe_size(const server::PlannedJob& job, Sizing& sizing) {
  std::uint64_t& chosen = sizing.settings.storage.stripe_size;
  if (chosen != 0) {
    sizing.written =
        server::forecast_writes(job, sizing.aggregators, chosen, sizing.settings.storage.stripe_count);
    return;
  }
  for (std::uint64_t size = largest_stripe; size >= smallest_stripe; size /= 2) {
    std::vector<std::uint64_t> written =
        server::forecast_writes(job, sizing.aggregators, size, sizing.settings.storage.stripe_count);
    if (chosen == 0 || imbalance(written) < imbalance(sizing.written)) {
      chosen = size;
      sizing.written = std::move(written);
    }
    if (imbalance(sizing.written) <= tolerable_imbalance) {
      return;
    }
  }
}

// The fraction of an output that does not fit the staging buffers.
double unstaged(const Sizing& sizing) {
  const auto bytes = static_cast<double>(std::max(sizing.inflow.most_rank_bytes, sizing.staging));
  return 1 - static_cast<double>(sizing.staging) / bytes;
}

// The fraction of an output that fits neither the staging buffers nor the aggregators' budgets, and so must
// be stored while the model waits.
double overflow(const server::PlannedJob& job, const Sizing& sizing) {
  const auto room = static_cast<double>(server::forecast_allowance(job, sizing.aggregators, sizing.settings));
  return std::max(0.0, unstaged(sizing) - room / std::max(1.0, largest(sizing.inflow.held)));
}

// Also chooses a stripe count, if none is set, that is high enough not to limit the speed where possible.
void estimate_storing(double bytes, const Site& site, Sizing& sizing) {
  const auto consider = [&](std::string_view flag, double seconds) {
    sizing.limit = seconds > sizing.store_seconds * 1.001 ? flag : sizing.limit;
    sizing.store_seconds = std::max(sizing.store_seconds, seconds);
  };
  sizing.store_seconds = 0;
  consider("--storage-bandwidth", site.storage ? bytes / *site.storage : 0);
  consider("--aggregator-bandwidth", largest(sizing.written) / site.aggregator);
  consider("--network-bandwidth", largest(sizing.inflow.received) / site.network);

  server::StorageSettings& storage = sizing.settings.storage;
  if (storage.stripe_count == 0) {
    const double stripes = bytes / static_cast<double>(storage.stripe_size);
    const double targets = std::min({bytes / sizing.store_seconds / site.target, stripes, most_stripes});
    storage.stripe_count = static_cast<std::uint32_t>(std::ceil(targets));
  }
  consider("--target-bandwidth", bytes / storage.stripe_count / site.target);
}

// The time by which storing outlasts the interval. The model waits this long however much memory there is.
double lateness(const Site& site, const Sizing& sizing) {
  return std::max(0.0, sizing.store_seconds - site.interval.count());
}

// The forecast is repeated because more memory can allow the subset rearranger, which itself needs more.
void choose_memory(const server::PlannedJob& job, const Site& site, Sizing& sizing) {
  std::uint64_t& memory = sizing.settings.memory;
  const auto more_helps = [&] {
    return overflow(job, sizing) * sizing.store_seconds > lateness(site, sizing) &&
           memory < most_recommended_memory;
  };
  while (more_helps()) {
    while (more_helps()) {
      memory *= 2;
    }
    sizing.inflow = server::forecast_inflow(job, sizing.aggregators, sizing.settings);
  }
}

void estimate_blocking(const server::PlannedJob& job, const Site& site, Sizing& sizing) {
  const double receiving = largest(sizing.inflow.received) / site.network;
  sizing.copy_seconds = static_cast<double>(sizing.inflow.most_rank_bytes) / site.copy;
  sizing.blocked_seconds = std::max({sizing.copy_seconds, unstaged(sizing) * receiving,
                                     overflow(job, sizing) * sizing.store_seconds, lateness(site, sizing)});
}

}  // namespace

double imbalance(const std::vector<std::uint64_t>& loads) {
  const double mean = std::accumulate(loads.begin(), loads.end(), 0.0) / static_cast<double>(loads.size());
  return mean == 0
             ? 0
             : std::max(largest(loads) - mean, mean - static_cast<double>(std::ranges::min(loads))) / mean;
}

Sizing size_run(const Workload& workload, const std::optional<RegriddedSchema>& regridded,
                const Configuration& configuration, const Site& site) {
  server::PlannedJob job = planned_job(workload);
  if (regridded) {
    job.weights = regridded->grids;
  }
  const auto bytes = static_cast<double>(total_bytes(regridded ? regridded->output : workload.schema));
  if (configuration.server.storage.stripe_count == server::all_targets) {
    proto::fail(ErrorCode::invalid, "a plan needs the number of storage targets, and --stripe-count is -1");
  }
  Sizing sizing{
      .aggregators = configuration.was_given("aggregators")
                         ? configuration.aggregators
                         : aggregators_for(bytes, job.ranks, configuration.server.storage.stripe_count, site),
      .settings = configuration.server,
      .staging = configuration.staging.value_or(default_staging)};
  check_effort(workload, sizing.aggregators);
  make_room_for_weights(job, configuration, sizing);
  sizing.inflow = server::forecast_inflow(job, sizing.aggregators, sizing.settings);
  choose_stripe_size(regridded ? stored_job(regridded->output) : job, sizing);
  estimate_storing(bytes, site, sizing);
  if (!configuration.was_given("memory")) {
    choose_memory(job, site, sizing);
    sizing.settings.storage.stripe_count = configuration.server.storage.stripe_count;
    estimate_storing(bytes, site, sizing);  // the rearranger may have changed
  }
  estimate_blocking(job, site, sizing);
  sizing.weights = server::forecast_weights(job, sizing.aggregators, sizing.settings);
  return sizing;
}

}  // namespace millrace::launch
