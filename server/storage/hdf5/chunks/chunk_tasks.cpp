#include "server/storage/hdf5/chunks/chunk_tasks.hpp"

#include <algorithm>
#include <cerrno>
#include <map>

#include "proto/base/errors.hpp"
#include "server/codec/bit_round.hpp"

namespace millrace::server::hdf5 {

std::vector<VariableBlock> blocks_by_variable(const Netcdf4File& nc_file,
                                              std::span<const ValueRun> value_runs) {
  std::vector<VariableBlock> blocks;
  blocks.reserve(value_runs.size());
  for (const ValueRun& value_run : value_runs) {
    const proto::VariableId id = value_run.variable;
    for (BoxValues& block : blocks_of(value_run, nc_file.shape(id), nc_file.schema().has_records(id),
                                      nc_file.element_bytes(id))) {
      blocks.push_back({.variable = id, .block = std::move(block)});
    }
  }
  std::ranges::stable_sort(blocks, {}, &VariableBlock::variable);
  return blocks;
}

std::vector<ChunkTask> chunk_tasks(const Netcdf4File& nc_file, std::span<const VariableBlock> blocks) {
  const auto chunks_of = [&](proto::VariableId id) -> const proto::Shape& {
    return nc_file[id].chunks.empty() ? nc_file[id].extent : nc_file[id].chunks;
  };
  std::map<std::pair<proto::VariableId, proto::Shape>, std::vector<const BoxValues*>> met;
  for (const VariableBlock& each : blocks) {
    if (const Box present = intersection(each.block.box, whole(nc_file[each.variable].extent));
        present.elements() > 0) {
      for_each_chunk(present, chunks_of(each.variable), [&](const Box& chunk) {
        met[{each.variable, chunk.start}].push_back(&each.block);
      });
    }
  }
  std::vector<ChunkTask> tasks;
  tasks.reserve(met.size());
  for (auto& [key, sources] : met) {
    tasks.push_back({.variable = key.first,
                     .chunk = {.start = key.second, .count = chunks_of(key.first)},
                     .blocks = std::move(sources)});
  }
  return tasks;
}

std::size_t plain_bytes(const Netcdf4File& nc_file, const ChunkTask& task) {
  return task.chunk.elements() * nc_file.element_bytes(task.variable);
}

Box overlap(const Netcdf4File& nc_file, const ChunkTask& task, const BoxValues& block) {
  return intersection(intersection(task.chunk, block.box), whole(nc_file[task.variable].extent));
}

proto::Range touched_bytes(const Netcdf4File& nc_file, const ChunkTask& task) {
  proto::Range all{.begin = UINT64_MAX, .end = 0};
  for (const BoxValues* block : task.blocks) {
    const proto::Range hull = hull_in(task.chunk, overlap(nc_file, task, *block));
    all = {.begin = std::min(all.begin, hull.begin), .end = std::max(all.end, hull.end)};
  }
  const std::size_t width = nc_file.element_bytes(task.variable);
  return {.begin = all.begin * width, .end = all.end * width};
}

std::byte* in_place(const Netcdf4File& nc_file, const ChunkTask& task) {
  const BoxValues& block = *task.blocks.front();
  const bool inside = task.blocks.size() == 1 && overlap(nc_file, task, block) == task.chunk;
  return inside ? contiguous_part(block, task.chunk, nc_file.element_bytes(task.variable)) : nullptr;
}

void round_values(const Netcdf4File& nc_file, proto::VariableId variable, std::span<std::byte> values) {
  if (const proto::Variable& defined = nc_file.schema()[variable]; defined.encoding.keep_bits != 0) {
    codec::bit_round(defined.type, values, defined.encoding.keep_bits, nc_file[variable].fill,
                     defined.attributes);
  }
}

void read_bytes(Netcdf4File& nc_file, proto::VariableId variable, std::uint64_t address,
                std::span<std::byte> bytes) {
  const int error_number = nc_file.file().bytes().read(address, bytes);
  const std::string& name = nc_file.schema()[variable].name;
  if (error_number == ENODATA) {
    proto::fail(ErrorCode::bad_file, "cannot read variable '", name, "': the file is truncated");
  }
  if (error_number != 0) {
    proto::fail(ErrorCode::storage, "cannot read variable '", name,
                "': ", proto::system_reason(error_number));
  }
}

void write_bytes(Netcdf4File& nc_file, proto::VariableId variable, std::uint64_t address,
                 std::span<const std::byte> bytes) {
  const int error_number = nc_file.file().bytes().write(address, bytes);
  if (error_number != 0) {
    proto::fail(ErrorCode::storage, "cannot write variable '", nc_file.schema()[variable].name,
                "' on aggregator ", nc_file.file().group().rank(), ": ", proto::system_reason(error_number));
  }
}

}  // namespace millrace::server::hdf5
