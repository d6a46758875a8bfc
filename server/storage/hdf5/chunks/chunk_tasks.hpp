// An aggregator's blocks, sorted into the chunks that they meet.
#pragma once

#include <span>
#include <vector>

#include "server/storage/hdf5/chunks/chunk_index.hpp"

namespace millrace::server::hdf5 {

struct VariableBlock {
  proto::VariableId variable{};
  BoxValues block;
};

struct ChunkTask {
  proto::VariableId variable{};
  Box chunk;                             // a contiguous variable is one chunk
  std::vector<const BoxValues*> blocks;  // those that meet it
  ChunkLocation location;
  std::span<std::byte> coded;  // its compressed bytes, on their way to the file
};

// Cuts the runs into blocks, sorted by variable.
std::vector<VariableBlock> blocks_by_variable(const Netcdf4File& nc_file,
                                              std::span<const ValueRun> value_runs);

// One task for each chunk that the blocks meet within their variable's extent, in the order of variables and
// chunks.
std::vector<ChunkTask> chunk_tasks(const Netcdf4File& nc_file, std::span<const VariableBlock> blocks);

// The chunk's size before compression.
std::size_t plain_bytes(const Netcdf4File& nc_file, const ChunkTask& task);

// The part of the chunk that the block holds, within the variable's extent.
Box overlap(const Netcdf4File& nc_file, const ChunkTask& task, const BoxValues& block);

// The bytes of an uncompressed chunk, from the first that the blocks hold to the last.
proto::Range touched_bytes(const Netcdf4File& nc_file, const ChunkTask& task);

// The address of the task's chunk if one block holds it whole and contiguous, or else null.
std::byte* in_place(const Netcdf4File& nc_file, const ChunkTask& task);

// Applies the variable's `keep_bits`, if it has any.
void round_values(const Netcdf4File& nc_file, proto::VariableId variable, std::span<std::byte> values);

// These two name the variable if they fail.
void read_bytes(Netcdf4File& nc_file, proto::VariableId variable, std::uint64_t address,
                std::span<std::byte> bytes);
void write_bytes(Netcdf4File& nc_file, proto::VariableId variable, std::uint64_t address,
                 std::span<const std::byte> bytes);

}  // namespace millrace::server::hdf5
