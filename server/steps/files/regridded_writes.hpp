// Regrids the blocks of writes, and stores the results.
//
// The ranks give such a write a decomposition of the shape (aggregators, planes, source part). An
// aggregator's share is then its part of every plane, and a round brings the same planes to all aggregators.
#pragma once

#include <vector>

#include "server/regrid/weights.hpp"
#include "server/steps/files/block_exchange.hpp"

namespace millrace::server {

// Collective. Writes or reads a batch, and returns the bytes that this aggregator wrote or read.
using BatchIo = std::function<std::uint64_t(std::span<const RecordTransfer> batch)>;

// Makes the transfer a regridded one. Throws unless its decomposition and its variable fit the weights.
void regrid_with(std::shared_ptr<Weights> weights, RecordTransfer& transfer, const proto::Schema& schema,
                 std::uint32_t aggregators);

// Collective, and returns the bytes that this aggregator wrote. A step may end within a plane of a large
// record. What has arrived of that plane then waits in `partial_plane` for the next call. The file must
// be prepared for the batch, and its blocks relayed.
std::uint64_t write_regridded(const CrashSafeFile& file, const BatchIo& store,
                              std::span<const RecordTransfer> batch, std::vector<std::byte>& partial_plane);

struct RegriddedBytes {
  std::uint64_t read = 0;
  std::uint64_t written = 0;
};

// Collective. Carries out a RegridStored: each aggregator reads its own part of every plane.
RegriddedBytes regrid_stored(const proto::Schema& source, const BatchIo& load, CrashSafeFile& file,
                             const BatchIo& store, Weights& weights, const wire::RegridStored& call);

}  // namespace millrace::server
