#include "server/storage/hdf5/chunks/chunk_read.hpp"

#include <algorithm>

#include "proto/base/errors.hpp"
#include "proto/model/elements.hpp"
#include "server/storage/hdf5/chunks/addresses.hpp"
#include "server/system/timeline.hpp"

namespace millrace::server::hdf5 {
namespace {

[[noreturn]] void fail_damaged(const Netcdf4File& nc_file, const ChunkTask& task) {
  proto::fail(ErrorCode::bad_file, "the chunk of variable '", nc_file.schema()[task.variable].name, "' at (",
              proto::joined(task.chunk.start, ", "), ") is damaged");
}

// HDF5 may store a chunk without some of its filters. `skipped` has a bit for each filter, and shuffling is
// the first filter.
Compression applied_filters(Compression compression, std::uint32_t skipped) {
  const bool shuffles = compression.shuffle;
  compression.shuffle = shuffles && (skipped & 1U) == 0;
  compression.codec = (skipped & (shuffles ? 2U : 1U)) == 0 ? compression.codec : Codec::none;
  return compression;
}

// Such a variable is not read in long runs, so the block has its `data`.
void fill_beyond_extent(const Netcdf4File& nc_file, const VariableBlock& each) {
  const Box& box = each.block.box;
  if (intersection(box, whole(nc_file[each.variable].extent)) != box) {
    proto::fill_with({each.block.data, box.elements() * nc_file.element_bytes(each.variable)},
                     nc_file[each.variable].fill);
  }
}

// Visits each run of the task's blocks: its offset in the uncompressed chunk, and its elements in its block.
void for_each_target(const Netcdf4File& nc_file, const ChunkTask& task,
                     const std::function<void(std::uint64_t offset, const BoxValues&, proto::Range)>& visit) {
  const std::size_t width = nc_file.element_bytes(task.variable);
  for (const BoxValues* block : task.blocks) {
    for_each_run(overlap(nc_file, task, *block), task.chunk, block->box,
                 [&](std::uint64_t in_chunk, std::uint64_t in_block, std::uint64_t count) {
                   visit(in_chunk * width, *block, {.begin = in_block, .end = in_block + count});
                 });
  }
}

void fill_absent(const Netcdf4File& nc_file, const ChunkTask& task, std::span<std::byte> buffer) {
  const std::size_t width = nc_file.element_bytes(task.variable);
  buffer = buffer.first(std::min(buffer.size(), plain_bytes(nc_file, task)));
  proto::fill_with(buffer, {task.location.fill.data(), width});
  const std::uint64_t most = buffer.size() / width;
  for_each_target(nc_file, task, [&](std::uint64_t, const BoxValues& block, proto::Range elements) {
    for (; elements.begin < elements.end; elements.begin += most) {
      block.copy_from(buffer.data(), elements.begin, std::min(elements.size(), most), width);
    }
  });
}

// A long run, or the last one, is read straight into a block's `data`. Everything else passes
// through `buffer`, so that short runs are read together.
void read_uncompressed(Netcdf4File& nc_file, const ChunkTask& task, std::span<std::byte> buffer) {
  const std::size_t width = nc_file.element_bytes(task.variable);
  const std::uint64_t end = touched_bytes(nc_file, task).end;
  if (end > task.location.bytes) {
    fail_damaged(nc_file, task);
  }
  proto::Range buffered;
  for_each_target(nc_file, task, [&](std::uint64_t offset, const BoxValues& block, proto::Range elements) {
    while (!elements.empty()) {
      const std::uint64_t bytes = elements.size() * width;
      if (offset < buffered.begin || offset >= buffered.end) {
        if (block.pieces == nullptr && (bytes >= buffer.size() / 16 || offset + bytes == end)) {
          read_bytes(nc_file, task.variable, task.location.address + offset,
                     {block.data + elements.begin * width, bytes});
          return;
        }
        buffered = {.begin = offset, .end = std::min(end, offset + buffer.size())};
        read_bytes(nc_file, task.variable, task.location.address + offset, buffer.first(buffered.size()));
      }
      const std::uint64_t count = std::min(bytes, buffered.end - offset) / width;
      block.copy_from(&buffer[offset - buffered.begin], elements.begin, count, width);
      elements.begin += count;
      offset += count * width;
    }
  });
}

void read_compressed(Netcdf4File& nc_file, const ChunkTask& task, ThreadScratch& scratch) {
  const std::size_t bytes = plain_bytes(nc_file, task);
  if (std::byte* const target = in_place(nc_file, task)) {
    load_chunk(nc_file, task, scratch, {target, bytes});
    return;
  }
  const std::span<std::byte> values = scratch.values.take(bytes);
  load_chunk(nc_file, task, scratch, values);
  for_each_target(nc_file, task, [&](std::uint64_t offset, const BoxValues& block, proto::Range elements) {
    block.copy_from(&values[offset], elements.begin, elements.size(), nc_file.element_bytes(task.variable));
  });
}

void read_located(Netcdf4File& nc_file, CompressionPool& pool, std::span<const ChunkTask> tasks) {
  nc_file.file().bytes().revalidate();
  std::vector<const ChunkTask*> compressed;
  for (const ChunkTask& task : tasks) {
    if (task.location.bytes == 0) {
      fill_absent(nc_file, task, pool.transfer_buffer());
    } else if (nc_file[task.variable].uses_our_codec) {
      compressed.push_back(&task);
    } else {
      read_uncompressed(nc_file, task, pool.transfer_buffer());
    }
  }
  if (compressed.empty()) {
    return;
  }
  PhaseTimer timed(Phase::codec);
  std::size_t largest = 0;
  for (const ChunkTask* task : compressed) {
    timed.count(plain_bytes(nc_file, *task));
    largest = std::max(largest, plain_bytes(nc_file, *task));
  }
  pool.start(compressed.size(), largest, [&](std::size_t i, ThreadScratch& scratch) {
    read_compressed(nc_file, *compressed[i], scratch);
  });
  pool.finish();
}

}  // namespace

void load_chunk(Netcdf4File& nc_file, const ChunkTask& task, ThreadScratch& scratch,
                std::span<std::byte> values) {
  const std::size_t width = nc_file.element_bytes(task.variable);
  if (task.location.bytes == 0) {
    proto::fill_with(values, {task.location.fill.data(), width});
    return;
  }
  const std::span<std::byte> coded = scratch.coded.take(task.location.bytes);
  read_bytes(nc_file, task.variable, task.location.address, coded);
  const Compression filters =
      applied_filters(nc_file[task.variable].encoding.compression, task.location.skipped_filters);
  const bool decoded = scratch.coder.decode(filters, width, coded, values);
  if (!decoded) {
    fail_damaged(nc_file, task);
  }
}

void read_chunks(Netcdf4File& nc_file, ChunkIndex& index, CompressionPool& pool,
                 std::span<const VariableBlock> mine) {
  proto::FirstFailure failure;
  std::vector<ChunkTask> tasks;
  failure.guard([&] { tasks = chunk_tasks(nc_file, mine); });
  const bool writable = nc_file.file().options().writable;
  if (writable) {
    locate_chunks(nc_file, index, tasks, failure);
  }
  failure.unless_failed([&] {
    for (ChunkTask& task : writable ? std::span<ChunkTask>() : tasks) {
      task.location = index.find(task.variable, task.chunk.start);
    }
    for (const VariableBlock& each : mine) {
      fill_beyond_extent(nc_file, each);
    }
    read_located(nc_file, pool, tasks);
  });
  pool.release_excess();
  nc_file.file().inspect_together([&] { failure.rethrow(); });
}

}  // namespace millrace::server::hdf5
