#include "server/storage/hdf5/chunks/partial_chunks.hpp"

#include <algorithm>

#include "proto/base/first_failure.hpp"
#include "proto/wire/values.hpp"
#include "server/storage/hdf5/chunks/chunk_read.hpp"
#include "server/storage/hdf5/chunks/root_messages.hpp"
#include "server/storage/hdf5/geometry/room.hpp"
#include "server/storage/hdf5/hdf5.pb.h"
#include "server/system/timeline.hpp"

namespace millrace::server::hdf5 {
namespace {

using wire::ChunkPart;
using wire::from_wire;

proto::VariableId variable_of(const ChunkPart& part) {
  return proto::VariableId{part.variable()};
}

Box box_of(const ChunkPart& part) {
  return {.start = from_wire(part.start()), .count = from_wire(part.count())};
}

bool is_of_earlier_chunk(const ChunkPart* a, const ChunkPart* b) {
  return a->variable() != b->variable()
             ? a->variable() < b->variable()
             : std::ranges::lexicographical_compare(a->chunk_start(), b->chunk_start());
}

class ChunkMerger {
 public:
  ChunkMerger(Netcdf4File& nc_file, ChunkIndex& index, CompressionPool& pool)
      : nc_file_(nc_file), file_(nc_file.file()), group_(file_.group()), index_(index), pool_(pool) {}

  void run(std::span<const ChunkTask> mine) {
    gather_parts(mine);

    // Memory is allocated and agreed on first. An aggregator that ran out of it while the others were sending
    // would leave them waiting.
    std::uint64_t must_flush = 0;
    file_.change_together(
        [&] {
          const bool cached_elsewhere = prepare();
          must_flush = cached_elsewhere ? 1 : 0;
        },
        &must_flush);
    if (must_flush != 0) {
      file_.flush_caches();
    }
    file_.change_together([&] {
      if (group_.rank() == 0) {
        merge_all();
      } else {
        send_all();
      }
      failure_.rethrow();
    });
  }

 private:
  std::size_t bytes_of(const ChunkPart& part) const {
    return box_of(part).elements() * nc_file_.element_bytes(variable_of(part));
  }

  void gather_parts(std::span<const ChunkTask> mine) {
    std::string message;
    std::uint64_t room = 0;
    failure_.guard([&] {
      for (const ChunkTask& task : mine) {
        room +=
            codec::ChunkCodec::bound(plain_bytes(nc_file_, task)) + index_bytes(1, task.chunk.start.size());
        for (const BoxValues* block : task.blocks) {
          const Box box = overlap(nc_file_, task, *block);
          ChunkPart* part = parts_.add_parts();
          part->set_variable(index_of(task.variable));
          wire::to_wire(task.chunk.start, part->mutable_chunk_start());
          wire::to_wire(box.start, part->mutable_start());
          wire::to_wire(box.count, part->mutable_count());
          part->set_sender(group_.rank());
          blocks_.push_back(block);
        }
      }
      message = group_.rank() == 0 ? std::string() : proto::encode(parts_);
    });
    std::vector<std::uint64_t> sizes(group_.size() + 1);
    sizes[group_.rank()] = message.size();
    sizes.back() = room;
    group_.sum(sizes);
    nc_file_.prepare_change(sizes.back());
    messages_ = gather(group_, std::move(message), sizes);
  }

  // Returns whether the caches must be flushed first. Sorting keeps each sender's parts in its own order.
  bool prepare() {
    failure_.rethrow();
    for (const std::string& message : messages_) {
      parts_.MergeFrom(proto::parse<wire::ChunkParts>(message));
    }
    std::stable_sort(parts_.mutable_parts()->pointer_begin(), parts_.mutable_parts()->pointer_end(),
                     is_of_earlier_chunk);
    std::size_t largest = 0;
    bool cached_elsewhere = false;
    for (const ChunkPart& part : parts_.parts()) {
      largest = std::max(largest, bytes_of(part));
      cached_elsewhere = cached_elsewhere ||
                         file_.unflushed_writes().has_chunk(variable_of(part), from_wire(part.chunk_start()));
    }
    in_transit_ = pool_.bundle(0).take(largest);
    return cached_elsewhere;
  }

  void assemble_next_own(const ChunkPart& part) {
    copy_overlap(*blocks_[assembled_++], {.box = box_of(part), .data = in_transit_.data()},
                 nc_file_.element_bytes(variable_of(part)));
    round_values(nc_file_, variable_of(part), in_transit_.first(bytes_of(part)));
  }

  void send_all() {
    for (const ChunkPart& part : parts_.parts()) {
      failure_.unless_failed([&] { assemble_next_own(part); });
      send(group_, 0, in_transit_.first(bytes_of(part)));
    }
  }

  void merge_all() {
    for (const ChunkPart& part : parts_.parts()) {
      if (part.sender() == 0) {
        failure_.unless_failed([&] { assemble_next_own(part); });
      } else {
        receive(group_, part.sender(), in_transit_.first(bytes_of(part)));
      }
      failure_.unless_failed([&] { merge(part); });
    }
    failure_.unless_failed([&] { store_merged(); });
  }

  void merge(const ChunkPart& part) {
    const proto::Shape start = from_wire(part.chunk_start());
    if (!merging_ || merging_->variable != variable_of(part) || merging_->chunk.start != start) {
      store_merged();
      merging_ = ChunkTask{.variable = variable_of(part),
                           .chunk = {.start = start, .count = nc_file_[variable_of(part)].chunks},
                           .location = index_.find(variable_of(part), start)};
      merged_ = pool_.own_scratch().values.take(plain_bytes(nc_file_, *merging_));
      file_.bytes().revalidate();
      const PhaseTimer timed(Phase::codec);
      load_chunk(nc_file_, *merging_, pool_.own_scratch(), merged_);
    }
    copy_overlap({.box = box_of(part), .data = in_transit_.data()},
                 {.box = merging_->chunk, .data = merged_.data()}, nc_file_.element_bytes(variable_of(part)));
  }

  std::span<const std::byte> compress_merged(proto::VariableId variable) {
    PhaseTimer timed(Phase::codec);
    timed.count(merged_.size());
    ThreadScratch& scratch = pool_.own_scratch();
    const std::span<std::byte> room = scratch.coded.take(codec::ChunkCodec::bound(merged_.size()));
    return room.first(scratch.coder.encode(nc_file_[variable].encoding.compression,
                                           nc_file_.element_bytes(variable), merged_, room));
  }

  void store_merged() {
    const std::optional<ChunkTask> task = std::exchange(merging_, std::nullopt);
    if (task) {
      const std::span<const std::byte> coded = compress_merged(task->variable);
      const std::uint64_t address = index_.allocate(task->variable, task->chunk.start, coded.size(), 0);
      write_bytes(nc_file_, task->variable, address, coded);
      if (group_.size() > 1) {
        file_.unflushed_writes().note_bytes({.begin = address, .end = address + coded.size()}, 0);
      }
    }
  }

  Netcdf4File& nc_file_;
  File& file_;
  const AggregatorGroup& group_;
  ChunkIndex& index_;
  CompressionPool& pool_;
  wire::ChunkParts parts_;                // this aggregator's, and on aggregator 0 everyone's
  std::vector<const BoxValues*> blocks_;  // the block of each of this aggregator's parts
  std::size_t assembled_ = 0;
  std::vector<std::string> messages_;
  std::span<std::byte> in_transit_;
  std::optional<ChunkTask> merging_;
  std::span<std::byte> merged_;
  proto::FirstFailure failure_;
};

}  // namespace

void merge_partial_chunks(Netcdf4File& nc_file, ChunkIndex& index, CompressionPool& pool,
                          std::span<const ChunkTask> mine) {
  ChunkMerger(nc_file, index, pool).run(mine);
}

}  // namespace millrace::server::hdf5
