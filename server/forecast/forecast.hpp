// Predicts where a job's bytes would go, with the server's own placement code but no running server.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "proto/model/regridding.hpp"
#include "server/system/settings.hpp"

namespace millrace::server {

// How many of one rank's cells have an index below the given one.
using CellCounter = std::function<std::uint64_t(std::uint64_t)>;

struct PlannedMap {
  proto::Shape shape;
  std::function<CellCounter(std::uint32_t rank)> counter_of;
};

// One output of this job is one record of each variable.
struct PlannedJob {
  proto::Schema schema;
  std::uint32_t ranks = 1;
  std::vector<PlannedMap> maps;
  std::vector<std::optional<std::size_t>> map_of_variable;  // none for what rank 0 puts
  std::optional<proto::WeightGrids> weights;                // if it regrids
};

// The traffic from ranks to aggregators, assuming that the aggregators have machines of their own.
struct IncomingLoad {
  std::vector<bool> subset;                // for each map
  std::vector<std::uint64_t> received;     // bytes from ranks, for each aggregator
  std::vector<std::uint64_t> held;         // bytes of its budget that one whole output takes
  std::vector<std::uint64_t> connections;  // of ranks to it
  std::uint64_t most_rank_connections = 0;
  std::uint64_t most_rank_bytes = 0;
  std::uint64_t most_rank_values = 0;  // in the decomposed variables that have records
};

IncomingLoad forecast_inflow(const PlannedJob& job, std::uint32_t aggregators, const Settings& settings);

// The bytes that each aggregator writes after the exchange, before compression.
std::vector<std::uint64_t> forecast_writes(const PlannedJob& job, std::uint32_t aggregators,
                                           std::uint64_t stripe_size, std::uint32_t stripe_count);

// The bytes of its budget that the job's weights take on each aggregator, if they are spread evenly.
std::uint64_t forecast_weights(const PlannedJob& job, std::uint32_t aggregators, const Settings& settings);

// The bytes of data that an aggregator would hold at once for a server's only job.
std::uint64_t forecast_allowance(const PlannedJob& job, std::uint32_t aggregators, const Settings& settings);

}  // namespace millrace::server
