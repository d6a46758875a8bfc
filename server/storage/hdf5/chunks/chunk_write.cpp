#include "server/storage/hdf5/chunks/chunk_write.hpp"

#include <algorithm>
#include <cstring>

#include "proto/model/elements.hpp"
#include "server/storage/hdf5/chunks/addresses.hpp"
#include "server/storage/hdf5/chunks/partial_chunks.hpp"
#include "server/storage/hdf5/chunks/uncompressed_writer.hpp"
#include "server/system/timeline.hpp"

namespace millrace::server::hdf5 {
namespace {

constexpr std::size_t most_chunks_per_batch = 4096;      // bounds what aggregator 0 holds for each aggregator
constexpr std::size_t largest_joined_chunk = 64U << 10;  // copying more costs more than a system call
constexpr std::size_t largest_forwarded_chunk = 64U << 10;  // that goes to aggregator 0 only to save a flush

// An uncompressed chunk can be written in parts.
bool is_storable(const Netcdf4File& store, const ChunkTask& task, Overlaps overlaps) {
  if (!store[task.variable].uses_our_codec) {
    return true;
  }
  if (overlaps == Overlaps::possible && task.blocks.size() > 1) {
    return false;  // their sizes do not tell whether they cover the chunk
  }
  // Aggregator 0 will merge the next record into this chunk. If another had stored it, all would have to
  // flush.
  const bool awaits_records = store.schema().has_records(task.variable) &&
                              task.chunk.start[0] + task.chunk.count[0] > store[task.variable].extent[0];
  if (awaits_records && plain_bytes(store, task) <= largest_forwarded_chunk) {
    return false;
  }
  std::uint64_t covered = 0;
  for (const Block* block : task.blocks) {
    covered += overlap(store, task, *block).elements();
  }
  return covered == intersection(task.chunk, whole(store[task.variable].extent)).elements();
}

std::span<const std::byte> assemble_chunk(const Netcdf4File& store, const ChunkTask& task,
                                          codec::Buffer& buffer) {
  const std::size_t bytes = plain_bytes(store, task);
  if (const std::byte* ready = in_place(store, task);
      ready != nullptr && store.schema()[task.variable].encoding.keep_bits == 0) {
    return {ready, bytes};
  }
  const StoredVariable& stored = store[task.variable];
  const std::span<std::byte> values = buffer.take(bytes);
  if (intersection(task.chunk, whole(stored.extent)) != task.chunk) {
    proto::fill_with(values, stored.fill);  // the variable may grow into the rest
  }
  for (const Block* block : task.blocks) {
    copy_overlap(*block, {.box = task.chunk, .data = values.data()}, store.element_bytes(task.variable));
  }
  round_values(store, task.variable, values);
  return values;
}

void compress_chunk(const Netcdf4File& store, ChunkTask& task, ThreadScratch& scratch) {
  if (const StoredVariable& stored = store[task.variable]; stored.uses_our_codec) {
    task.coded =
        task.coded.first(scratch.coder.encode(stored.encoding.compression, store.element_bytes(task.variable),
                                              assemble_chunk(store, task, scratch.values), task.coded));
  }
}

class ChunkWriter {
 public:
  ChunkWriter(Netcdf4File& store, ChunkIndex& index, CompressionPool& pool)
      : store_(store), index_(index), pool_(pool) {}
  ChunkWriter(const ChunkWriter&) = delete;
  ChunkWriter& operator=(const ChunkWriter&) = delete;

  ~ChunkWriter() {
    failure_.guard([&] { pool_.finish(); });  // the threads may still be using the tasks
    pool_.release_excess();
  }

  void run(std::span<const VariableBlock> mine, Overlaps overlaps) {
    failure_.guard([&] { sort_tasks(mine, overlaps); });
    start_batch(true);
    for (bool more = true; more;) {
      const std::span<ChunkTask> batch = finish_batch();
      const bool overlapped = start_batch(false);
      more = allocate_chunks(store_, index_, batch, !left_.empty() || !compressing_.empty(), failure_);
      failure_.unless_failed([&] { store_batch(batch); });
      output_.finish_batch(pool_.batch_bytes(), failure_);
      if (!overlapped) {
        start_batch(true);
      }
    }
    std::uint64_t any_partial = partial_.empty() ? 0 : 1;
    store_.file().change_together(
        [&] {
          failure_.rethrow();
          store_.extend_datasets();
        },
        &any_partial);
    if (any_partial != 0) {
      merge_partial_chunks(store_, index_, pool_, partial_);
    }
  }

 private:
  void sort_tasks(std::span<const VariableBlock> mine, Overlaps overlaps) {
    for (ChunkTask& task : chunk_tasks(store_, mine)) {
      (is_storable(store_, task, overlaps) ? tasks_ : partial_).push_back(std::move(task));
    }
    left_ = tasks_;
  }

  std::size_t room_for(const ChunkTask& task) const {
    return store_[task.variable].uses_our_codec ? codec::ChunkCodec::bound(plain_bytes(store_, task)) : 0;
  }

  // Bytes that are forwarded are held twice, by their sender and by their writer.
  std::size_t weight_of(const ChunkTask& task) const {
    const std::size_t room = room_for(task);
    return output_.forwards() ? room + 2 * (room != 0 ? room : touched_bytes(store_, task).size()) : room;
  }

  // A chunk that is larger than a batch is held only `alone`, when no other batch is. Returns false if the
  // next is one that has to wait for that.
  bool start_batch(bool alone) {
    if (!alone && !left_.empty() && room_for(left_.front()) > pool_.batch_bytes()) {
      return false;
    }
    failure_.unless_failed([&] {
      std::size_t count = 0;
      std::size_t bytes = 0;
      std::size_t weight = 0;
      while (count < std::min(left_.size(), most_chunks_per_batch) &&
             (count == 0 || weight + weight_of(left_[count]) <= pool_.batch_bytes())) {
        weight += weight_of(left_[count]);
        bytes += room_for(left_[count++]);
      }
      const std::span<std::byte> memory = pool_.batch(alone ? batches_ : ++batches_).take(bytes);
      compressing_ = left_.first(count);
      left_ = left_.subspan(count);
      start_compressing(memory);
    });
    return true;
  }

  void start_compressing(std::span<std::byte> memory) {
    std::size_t largest = 0;
    for (ChunkTask& task : compressing_) {
      task.coded = memory.first(room_for(task));
      memory = memory.subspan(task.coded.size());
      largest = std::max(largest, task.coded.size());
    }
    pool_.start(largest == 0 ? 0 : compressing_.size(), largest,
                [this, batch = compressing_](std::size_t i, ThreadScratch& scratch) {
                  compress_chunk(store_, batch[i], scratch);
                });
  }

  std::span<ChunkTask> finish_batch() {
    std::optional<PhaseTimer> timed;
    for (const ChunkTask& task : compressing_) {
      if (store_[task.variable].uses_our_codec) {
        (timed ? *timed : timed.emplace(Phase::codec)).count(plain_bytes(store_, task));
      }
    }
    failure_.guard([&] { pool_.finish(); });
    return std::exchange(compressing_, {});
  }

  void store_batch(std::span<const ChunkTask> batch) {
    UncompressedWriter uncompressed(store_, output_, pool_.transfer_buffer());
    while (!batch.empty()) {
      if (store_[batch.front().variable].uses_our_codec) {
        batch = batch.subspan(store_neighbours(batch));
      } else {
        uncompressed.write(batch.front());
        batch = batch.subspan(1);
      }
    }
    uncompressed.finish();
  }

  // Stores the first compressed chunk, and with it the small ones that follow it in the file. They are moved
  // up to it in the batch's memory. Returns how many were stored.
  std::size_t store_neighbours(std::span<const ChunkTask> batch) {
    const ChunkTask& first = batch.front();
    std::size_t bytes = first.coded.size();
    std::size_t count = 1;
    for (; count < batch.size(); ++count) {
      const ChunkTask& next = batch[count];
      if (next.coded.empty() || next.coded.size() > largest_joined_chunk ||
          next.location.address != first.location.address + bytes) {
        break;
      }
      std::memmove(first.coded.data() + bytes, next.coded.data(), next.coded.size());
      bytes += next.coded.size();
    }
    output_.write(first.variable, first.location.address, {first.coded.data(), bytes});
    return count;
  }

  Netcdf4File& store_;
  ChunkIndex& index_;
  CompressionPool& pool_;
  ChunkOutput output_{store_};
  std::vector<ChunkTask> tasks_;
  std::vector<ChunkTask> partial_;  // compressed chunks that the blocks do not cover
  std::span<ChunkTask> left_;
  std::span<ChunkTask> compressing_;
  std::size_t batches_ = 0;
  proto::FirstFailure failure_;
};

}  // namespace

void write_chunks(Netcdf4File& store, ChunkIndex& index, CompressionPool& pool,
                  std::span<const VariableBlock> mine, Overlaps overlaps) {
  ChunkWriter(store, index, pool).run(mine, overlaps);
}

}  // namespace millrace::server::hdf5
