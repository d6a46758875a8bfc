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

constexpr std::size_t most_chunks_per_bundle = 4096;     // bounds what aggregator 0 holds for each aggregator
constexpr std::size_t largest_joined_chunk = 64U << 10;  // copying more costs more than a system call
constexpr std::size_t largest_forwarded_chunk = 64U << 10;  // sent to aggregator 0 just to save a flush

// Whether this aggregator stores the chunk itself. If not, aggregator 0 merges it. An uncompressed chunk
// needs no merging, because it can be written in parts.
bool is_stored_locally(const Netcdf4File& nc_file, const ChunkTask& task, Overlaps overlaps) {
  if (!nc_file[task.variable].uses_our_codec) {
    return true;
  }
  if (overlaps == Overlaps::possible && task.blocks.size() > 1) {
    return false;  // the blocks' sizes do not tell whether they cover the chunk
  }
  // Aggregator 0 will merge the next record into this chunk. If another had stored it, all would have to
  // flush.
  const bool awaits_records = nc_file.schema().has_records(task.variable) &&
                              task.chunk.start[0] + task.chunk.count[0] > nc_file[task.variable].extent[0];
  if (awaits_records && plain_bytes(nc_file, task) <= largest_forwarded_chunk) {
    return false;
  }
  std::uint64_t covered = 0;
  for (const BoxValues* block : task.blocks) {
    covered += overlap(nc_file, task, *block).elements();
  }
  return covered == intersection(task.chunk, whole(nc_file[task.variable].extent)).elements();
}

std::span<const std::byte> assemble_chunk(const Netcdf4File& nc_file, const ChunkTask& task,
                                          codec::Buffer& buffer) {
  const std::size_t bytes = plain_bytes(nc_file, task);
  if (const std::byte* ready = in_place(nc_file, task);
      ready != nullptr && nc_file.schema()[task.variable].encoding.keep_bits == 0) {
    return {ready, bytes};
  }
  const StoredVariable& stored = nc_file[task.variable];
  const std::span<std::byte> values = buffer.take(bytes);
  if (intersection(task.chunk, whole(stored.extent)) != task.chunk) {
    proto::fill_with(values, stored.fill);  // the variable may grow into the rest
  }
  for (const BoxValues* block : task.blocks) {
    copy_overlap(*block, {.box = task.chunk, .data = values.data()}, nc_file.element_bytes(task.variable));
  }
  round_values(nc_file, task.variable, values);
  return values;
}

void compress_chunk(const Netcdf4File& nc_file, ChunkTask& task, ThreadScratch& scratch) {
  if (const StoredVariable& stored = nc_file[task.variable]; stored.uses_our_codec) {
    task.coded = task.coded.first(
        scratch.coder.encode(stored.encoding.compression, nc_file.element_bytes(task.variable),
                             assemble_chunk(nc_file, task, scratch.values), task.coded));
  }
}

class ChunkWriter {
 public:
  ChunkWriter(Netcdf4File& nc_file, ChunkIndex& index, CompressionPool& pool)
      : nc_file_(nc_file), index_(index), pool_(pool) {}
  ChunkWriter(const ChunkWriter&) = delete;
  ChunkWriter& operator=(const ChunkWriter&) = delete;

  ~ChunkWriter() {
    failure_.guard([&] { pool_.finish(); });  // the threads may still be using the tasks
    pool_.release_excess();
  }

  void run(std::span<const VariableBlock> mine, Overlaps overlaps) {
    failure_.guard([&] { sort_tasks(mine, overlaps); });
    start_bundle(true);
    for (bool more = true; more;) {
      const std::span<ChunkTask> bundle = finish_bundle();
      more = allocate_chunks(nc_file_, index_, bundle, !left_.empty(), failure_);
      // Only now: the allocation yields its core at each collective, so the threads would be done before the
      // writes began.
      const bool overlapped = start_bundle(false);
      failure_.unless_failed([&] { store_bundle(bundle); });
      output_.finish_bundle(pool_.bundle_bytes(), failure_);
      if (!overlapped) {
        start_bundle(true);
      }
    }
    std::uint64_t any_partial = partial_.empty() ? 0 : 1;
    nc_file_.file().change_together(
        [&] {
          failure_.rethrow();
          nc_file_.extend_datasets();
        },
        &any_partial);
    if (any_partial != 0) {
      merge_partial_chunks(nc_file_, index_, pool_, partial_);
    }
  }

 private:
  void sort_tasks(std::span<const VariableBlock> mine, Overlaps overlaps) {
    for (ChunkTask& task : chunk_tasks(nc_file_, mine)) {
      (is_stored_locally(nc_file_, task, overlaps) ? tasks_ : partial_).push_back(std::move(task));
    }
    left_ = tasks_;
  }

  std::size_t room_for(const ChunkTask& task) const {
    return nc_file_[task.variable].uses_our_codec ? codec::ChunkCodec::bound(plain_bytes(nc_file_, task)) : 0;
  }

  // Bytes that are forwarded are held twice, by their sender and by their writer.
  std::size_t weight_of(const ChunkTask& task) const {
    const std::size_t room = room_for(task);
    return output_.forwards() ? room + 2 * (room != 0 ? room : touched_bytes(nc_file_, task).size()) : room;
  }

  // Starts compressing the next bundle. `alone` says that no other bundle is in memory, which a chunk that is
  // larger than a bundle needs. Returns false, and starts nothing, if the next chunk has to wait for that.
  bool start_bundle(bool alone) {
    if (!alone && !left_.empty() && room_for(left_.front()) > pool_.bundle_bytes()) {
      return false;
    }
    failure_.unless_failed([&] {
      std::size_t count = 0;
      std::size_t bytes = 0;
      std::size_t weight = 0;
      while (count < std::min(left_.size(), most_chunks_per_bundle) &&
             (count == 0 || weight + weight_of(left_[count]) <= pool_.bundle_bytes())) {
        weight += weight_of(left_[count]);
        bytes += room_for(left_[count]);
        ++count;
      }
      if (!alone) {
        ++bundles_;
      }
      const std::span<std::byte> memory = pool_.bundle(bundles_).take(bytes);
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
                [this, bundle = compressing_](std::size_t i, ThreadScratch& scratch) {
                  compress_chunk(nc_file_, bundle[i], scratch);
                });
  }

  std::span<ChunkTask> finish_bundle() {
    std::optional<PhaseTimer> timed;
    for (const ChunkTask& task : compressing_) {
      if (nc_file_[task.variable].uses_our_codec) {
        if (!timed) {
          timed.emplace(Phase::codec);
        }
        timed->count(plain_bytes(nc_file_, task));
      }
    }
    failure_.guard([&] { pool_.finish(); });
    return std::exchange(compressing_, {});
  }

  void store_bundle(std::span<const ChunkTask> bundle) {
    UncompressedWriter uncompressed(nc_file_, output_, pool_.transfer_buffer());
    while (!bundle.empty()) {
      if (nc_file_[bundle.front().variable].uses_our_codec) {
        bundle = bundle.subspan(store_neighbours(bundle));
      } else {
        uncompressed.write(bundle.front());
        bundle = bundle.subspan(1);
      }
    }
    uncompressed.finish();
  }

  // Stores the first compressed chunk, and in the same write the small ones that follow it in the file. For
  // that they are moved next to it in the bundle's memory. Returns how many chunks were stored.
  std::size_t store_neighbours(std::span<const ChunkTask> bundle) {
    const ChunkTask& first = bundle.front();
    std::size_t bytes = first.coded.size();
    std::size_t count = 1;
    for (; count < bundle.size(); ++count) {
      const ChunkTask& next = bundle[count];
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

  Netcdf4File& nc_file_;
  ChunkIndex& index_;
  CompressionPool& pool_;
  ChunkOutput output_{nc_file_};
  std::vector<ChunkTask> tasks_;
  std::vector<ChunkTask> partial_;  // compressed chunks that the blocks do not cover
  std::span<ChunkTask> left_;
  std::span<ChunkTask> compressing_;
  std::size_t bundles_ = 0;
  proto::FirstFailure failure_;
};

}  // namespace

void write_chunks(Netcdf4File& nc_file, ChunkIndex& index, CompressionPool& pool,
                  std::span<const VariableBlock> mine, Overlaps overlaps) {
  ChunkWriter(nc_file, index, pool).run(mine, overlaps);
}

}  // namespace millrace::server::hdf5
