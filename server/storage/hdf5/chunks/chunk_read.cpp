#include "server/storage/hdf5/chunks/chunk_read.hpp"

#include <algorithm>
#include <cstring>

#include "proto/base/errors.hpp"
#include "proto/model/elements.hpp"
#include "server/storage/hdf5/chunks/addresses.hpp"
#include "server/system/timeline.hpp"

namespace millrace::server::hdf5 {
namespace {

constexpr std::uint64_t least_advised_bytes = 256U
                                              << 10;  // the kernel's own read-ahead serves smaller chunks

[[noreturn]] void fail_damaged(const Netcdf4File& store, const ChunkTask& task) {
  std::string place;
  for (const std::uint64_t index : task.chunk.start) {
    place += proto::concat(place.empty() ? "" : ", ", index);
  }
  proto::fail(ErrorCode::bad_file, "the chunk of variable '", store.schema()[task.variable].name, "' at (",
              place, ") is damaged");
}

// HDF5 may store a chunk without some of its filters. Shuffling comes first among them.
Compression applied_filters(Compression compression, std::uint32_t skipped) {
  const bool shuffles = compression.shuffle;
  compression.shuffle = shuffles && (skipped & 1U) == 0;
  compression.codec = (skipped & (shuffles ? 2U : 1U)) == 0 ? compression.codec : Codec::none;
  return compression;
}

void fill_beyond_extent(const Netcdf4File& store, const VariableBlock& each) {
  const Box& box = each.block.box;
  if (intersection(box, whole(store[each.variable].extent)) != box) {
    proto::fill_with({each.block.data, box.elements() * store.element_bytes(each.variable)},
                     store[each.variable].fill);
  }
}

// Visits each run of the task's blocks, with its offset in the uncompressed chunk.
void for_each_target(const Netcdf4File& store, const ChunkTask& task,
                     const std::function<void(std::uint64_t offset, std::span<std::byte> target)>& visit) {
  const std::size_t width = store.element_bytes(task.variable);
  for (const Block* block : task.blocks) {
    for_each_run(overlap(store, task, *block), task.chunk, block->box,
                 [&](std::uint64_t in_chunk, std::uint64_t in_block, std::uint64_t count) {
                   visit(in_chunk * width, {block->data + in_block * width, count * width});
                 });
  }
}

void fill_absent(const Netcdf4File& store, const ChunkTask& task) {
  const std::string_view fill(task.location.fill.data(), store.element_bytes(task.variable));
  for_each_target(store, task,
                  [&](std::uint64_t, std::span<std::byte> target) { proto::fill_with(target, fill); });
}

// A long run, or the last, is read where it belongs. Short ones are read together through `buffer`.
void read_uncompressed(Netcdf4File& store, const ChunkTask& task, std::span<std::byte> buffer) {
  const std::uint64_t end = touched_bytes(store, task).end;
  if (end > task.location.bytes) {
    fail_damaged(store, task);
  }
  proto::Range buffered;
  for_each_target(store, task, [&](std::uint64_t offset, std::span<std::byte> target) {
    if (offset < buffered.begin || offset + target.size() > buffered.end) {
      if (target.size() >= buffer.size() / 16 || offset + target.size() == end) {
        read_bytes(store, task.variable, task.location.address + offset, target);
        return;
      }
      buffered = {.begin = offset, .end = std::min(end, offset + buffer.size())};
      read_bytes(store, task.variable, task.location.address + offset, buffer.first(buffered.size()));
    }
    std::memcpy(target.data(), &buffer[offset - buffered.begin], target.size());
  });
}

void read_compressed(Netcdf4File& store, const ChunkTask& task, ThreadScratch& scratch) {
  const std::size_t bytes = plain_bytes(store, task);
  if (std::byte* const target = in_place(store, task)) {
    load_chunk(store, task, scratch, {target, bytes});
    return;
  }
  const std::span<std::byte> values = scratch.values.take(bytes);
  load_chunk(store, task, scratch, values);
  for_each_target(store, task, [&](std::uint64_t offset, std::span<std::byte> target) {
    std::memcpy(target.data(), &values[offset], target.size());
  });
}

void read_located(Netcdf4File& store, CompressionPool& pool, std::span<const ChunkTask> tasks) {
  store.file().bytes().revalidate();
  std::vector<const ChunkTask*> compressed;
  for (const ChunkTask& task : tasks) {
    if (task.location.bytes == 0) {
      fill_absent(store, task);
    } else if (store[task.variable].uses_our_codec) {
      compressed.push_back(&task);
    } else {
      read_uncompressed(store, task, pool.transfer_buffer());
    }
  }
  if (compressed.empty()) {
    return;
  }
  PhaseTimer timed(Phase::codec);
  std::size_t largest = 0;
  for (const ChunkTask* task : compressed) {
    timed.count(plain_bytes(store, *task));
    largest = std::max(largest, plain_bytes(store, *task));
  }
  pool.start(compressed.size(), largest,
             [&](std::size_t i, ThreadScratch& scratch) { read_compressed(store, *compressed[i], scratch); });
  pool.finish();
}

}  // namespace

void load_chunk(Netcdf4File& store, const ChunkTask& task, ThreadScratch& scratch,
                std::span<std::byte> values) {
  const std::size_t width = store.element_bytes(task.variable);
  if (task.location.bytes == 0) {
    proto::fill_with(values, {task.location.fill.data(), width});
    return;
  }
  const std::span<std::byte> coded = scratch.coded.take(task.location.bytes);
  read_bytes(store, task.variable, task.location.address, coded);
  const Compression filters =
      applied_filters(store[task.variable].encoding.compression, task.location.skipped_filters);
  if (!scratch.coder.decode(filters, width, coded, values)) {
    fail_damaged(store, task);
  }
}

void read_chunks(Netcdf4File& store, ChunkIndex& index, CompressionPool& pool,
                 std::span<const VariableBlock> mine) {
  proto::FirstFailure failure;
  std::vector<ChunkTask> tasks;
  failure.guard([&] { tasks = chunk_tasks(store, mine); });
  const bool writable = store.file().options().writable;
  if (writable) {
    locate_chunks(store, index, tasks, failure);
  }
  failure.unless_failed([&] {
    for (ChunkTask& task : writable ? std::span<ChunkTask>() : tasks) {
      task.location = index.find(task.variable, task.chunk.start);
    }
    for (const VariableBlock& each : mine) {
      fill_beyond_extent(store, each);
    }
    read_located(store, pool, tasks);
  });
  pool.release_excess();
  store.file().inspect_together([&] { failure.rethrow(); });
}

void read_ahead(Netcdf4File& store, ChunkIndex& index, const Extent& extent) noexcept try {
  const StoredVariable& stored = store[extent.variable];
  const bool has_small_chunks =
      !stored.chunks.empty() &&
      proto::element_count(stored.chunks) * store.element_bytes(extent.variable) < least_advised_bytes;
  if (store.file().access() != Access::reading || !stored.reads_by_address() || has_small_chunks) {
    return;
  }
  const std::vector<VariableBlock> blocks = blocks_by_variable(store, {&extent, 1});
  for (const ChunkTask& task : chunk_tasks(store, blocks)) {
    if (const ChunkLocation location = index.find(task.variable, task.chunk.start); location.bytes != 0) {
      const proto::Range within = stored.uses_our_codec ? proto::Range{.begin = 0, .end = location.bytes}
                                                        : touched_bytes(store, task);
      store.file().bytes().advise_reading(location.address + within.begin, within.size());
    }
  }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the read itself will report it
}

}  // namespace millrace::server::hdf5
