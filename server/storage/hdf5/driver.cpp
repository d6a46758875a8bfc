// The FormatBackend and the Driver (see backend.hpp) for netCDF-4 files.

#include <algorithm>

#include "proto/base/errors.hpp"
#include "server/storage/backend/backend.hpp"
#include "server/storage/hdf5/chunks/chunk_read.hpp"
#include "server/storage/hdf5/chunks/chunk_tails.hpp"
#include "server/storage/hdf5/chunks/chunk_write.hpp"
#include "server/storage/hdf5/geometry/room.hpp"
#include "server/storage/hdf5/library/types.hpp"
#include "server/storage/values/sieve.hpp"

namespace millrace::server {
namespace hdf5 {
namespace {

using proto::VariableId;

constexpr std::uint64_t heap_bytes_per_string = 48;  // beside its characters

class Netcdf4Backend final : public FormatBackend {
 public:
  Netcdf4Backend(DriverState& library, const BackendOptions& options, proto::Schema& schema)
      : library_(library), group_(library.group), schema_(schema), nc_file_(library, options, schema) {
    if (options.exists) {
      nc_file_.load(schema);
    }
  }

  bool fills_itself(VariableId variable) const override { return nc_file_[variable].fills_itself; }
  void flush() override { nc_file_.flush(); }
  void close() override { nc_file_.close(Closing::for_good); }
  void suspend() override { nc_file_.close(Closing::for_now); }
  void reopen(const std::filesystem::path& path) override { nc_file_.file().move_to(path); }

  void define() override {
    nc_file_.define();
    nc_file_.file().flush_if_needed();
  }

  Layout layout(VariableId variable) const override {
    const StoredVariable& stored = nc_file_[variable];
    Layout layout{.unit = std::max<std::uint64_t>(1, nc_file_.file().options().stripe_size)};
    if (stored.chunks.empty()) {
      layout.origin = stored.offset;
      layout.record_stride =
          proto::element_count(schema_.record_shape(variable)) * stored_size(schema_[variable].type);
    } else {
      layout = banded_layout(nc_file_.shape(variable), stored.chunks, schema_.has_records(variable),
                             stored_size(schema_[variable].type));
    }
    layout.space = stored.offset != 0 ? 0 : index_of(variable) + 1;
    layout.targets = layout.space == 0 ? nc_file_.file().options().targets : 0;
    layout.reads_long_runs =
        stored.reads_by_address() && stored.extent == nc_file_.shape(variable) &&
        (stored.chunks.empty() || has_long_runs(stored.extent, stored.chunks, schema_.has_records(variable),
                                                stored_size(schema_[variable].type)));
    if (nc_file_.file().options().writable && !stored.writes_by_address()) {
      layout.only_writer = 0;
    }
    return layout;
  }

  void write(std::span<const VariableId> variables, std::span<const ValueRun> mine) override {
    nc_file_.prepare_change();
    nc_file_.extend(variables);
    std::vector<VariableBlock> blocks = blocks_by_variable(nc_file_, mine);
    const auto by_address = [&](VariableId id) { return nc_file_[id].writes_by_address(); };
    if (!std::ranges::all_of(variables, by_address)) {
      write_through_hdf5(take_unless(by_address, blocks));
    }
    if (std::ranges::any_of(variables, by_address)) {
      write_chunks(nc_file_, index_, pool(), blocks, Overlaps::none);
    }
    for (const VariableId id : variables) {
      if (by_address(id)) {
        nc_file_.file().note_written_by_all(id);
      }
    }
    nc_file_.file().flush_if_needed();
  }

  void read(std::span<const VariableId> variables, std::span<const ValueRun> mine) override {
    nc_file_.open();
    std::vector<VariableBlock> blocks = blocks_by_variable(nc_file_, mine);
    const auto by_address = [&](VariableId id) { return nc_file_[id].reads_by_address(); };
    if (!std::ranges::all_of(variables, by_address)) {
      const std::vector<VariableBlock> others = take_unless(by_address, blocks);
      nc_file_.file().inspect_together([&] {
        for (const auto& [id, block] : others) {
          local_dataset(id).read(block);
        }
      });
    }
    if (std::ranges::any_of(variables, by_address)) {
      read_chunks(nc_file_, index_, pool(), blocks);
    }
    nc_file_.file().flush_if_needed();
  }

  void put(VariableId variable, const Slabs& slabs) override {
    nc_file_.prepare_change();
    nc_file_.extend({&variable, 1});
    if (nc_file_[variable].writes_by_address() && are_dense(slabs)) {
      std::vector<VariableBlock> blocks;
      for (const auto& [slab, values] : own_parts(slabs)) {
        blocks.push_back({.variable = variable, .block = block_of(slab, values)});
      }
      write_chunks(nc_file_, index_, pool(), blocks, slabs.merged ? Overlaps::possible : Overlaps::none);
      if (nc_file_.file().options().targets > 1) {
        nc_file_.file().note_written_by_all(variable);
      }
    } else {
      put_through_hdf5(variable, slabs);
    }
    nc_file_.file().flush_if_needed();
  }

  std::vector<std::string> get(VariableId variable, const Slabs& slabs) override {
    nc_file_.open();
    flush_if_cached_elsewhere(variable);
    std::vector<std::string> values;
    nc_file_.file().inspect_together([&] {
      for (const Slabs::Part& part : own_parts(slabs)) {
        Dataset dataset = nc_file_.dataset(variable);
        const auto read = [&](const proto::Slab& slab) { return dataset.get(slab); };
        const std::optional<Sieve> sieve = sieve_for(variable, part.slab);
        values.push_back(sieve ? sieve->get(read) : read(part.slab));
      }
    });
    nc_file_.file().flush_if_needed();
    return values;
  }

 private:
  CompressionPool& pool() {
    if (!library_.compression) {
      library_.compression =
          std::make_unique<CompressionPool>(group_, nc_file_.file().options().scratch_bytes);
    }
    return *library_.compression;
  }

  // Removes and returns the blocks of the variables that are not `kept`.
  static std::vector<VariableBlock> take_unless(const std::function<bool(VariableId)>& kept,
                                                std::vector<VariableBlock>& blocks) {
    const auto others = std::ranges::stable_partition(blocks, kept, &VariableBlock::variable);
    std::vector<VariableBlock> taken(others.begin(), others.end());
    blocks.erase(others.begin(), others.end());
    return taken;
  }

  Dataset local_dataset(VariableId id) {
    if (!nc_file_.file().has_metadata()) {
      proto::fail(ErrorCode::invalid, "aggregator ", group_.rank(), " cannot reach variable '",
                  schema_[id].name, "'");
    }
    return nc_file_.dataset(id);
  }

  // Call it before HDF5, on aggregator 0, reads or overwrites the variable. We do not know which bytes HDF5
  // will touch, so all caches are flushed if another aggregator may hold any of the variable.
  void flush_if_cached_elsewhere(VariableId id) {
    if (nc_file_.file().unflushed_writes().has_variable(id)) {
      nc_file_.file().flush_caches();
    }
  }

  void write_through_hdf5(const std::vector<VariableBlock>& blocks) {
    std::uint64_t room = 0;
    for (const auto& [id, block] : blocks) {
      room += allocation_bytes(nc_file_[id], schema_[id].type, slab_of(block.box));
    }
    nc_file_.prepare_change(group_.largest(room));
    CompressionPool& memory = pool();
    nc_file_.file().change_together([&] {
      ChunkTails tails(nc_file_, index_);
      for (const auto& [id, block] : blocks) {
        tails.add(id, slab_of(block.box));
      }
      tails.preserve();
      for (const auto& [id, block] : blocks) {
        write_in_parts(id, block, memory);
      }
      nc_file_.extend_datasets();
    });
    memory.release_excess();
  }

  // HDF5 reads and filters a chunk again for each part of it, so a part is a whole chunk where it can be.
  void write_in_parts(VariableId id, const BoxValues& block, CompressionPool& memory) {
    Dataset dataset = local_dataset(id);
    const std::size_t width = nc_file_.element_bytes(id);
    const auto write_part = [&](const Box& box) {
      const std::span<std::byte> values = memory.own_scratch().values.take(box.elements() * width);
      copy_overlap(block, {.box = box, .data = values.data()}, width);
      round_values(nc_file_, id, values);
      dataset.write({.box = box, .data = values.data()});
    };
    if (!nc_file_[id].chunks.empty()) {
      for_each_chunk(block.box, nc_file_[id].chunks,
                     [&](const Box& chunk) { write_part(intersection(chunk, block.box)); });
      return;
    }
    const std::uint64_t elements = block.box.elements();
    const std::uint64_t step = memory.transfer_buffer().size() / width;
    for (std::uint64_t first = 0; first < elements; first += step) {
      for (const proto::Slab& part :
           proto::part_of_slab(slab_of(block.box), first, std::min(step, elements - first))) {
        write_part({.start = part.start, .count = part.count});
      }
    }
  }

  std::span<const Slabs::Part> own_parts(const Slabs& slabs) const {
    return std::span(slabs.parts).first(group_.rank() == 0 ? slabs.parts.size() : 0);
  }

  // A compressed variable needs no sieve, because HDF5 picks the elements of its chunks in memory. For any
  // other, HDF5 would make a system call for each run.
  std::optional<Sieve> sieve_for(VariableId id, const proto::Slab& slab) const {
    const bool compressed = schema_[id].encoding.compression.codec != Codec::none;
    return compressed ? std::nullopt : Sieve::of(schema_, id, slab, nc_file_[id].chunks);
  }

  bool are_dense(const Slabs& slabs) const {
    if (!slabs.merged) {
      return is_dense(slabs.bounds);
    }
    return !group_.any(!std::ranges::all_of(own_parts(slabs), is_dense, &Slabs::Part::slab));
  }

  void put_through_hdf5(VariableId variable, const Slabs& slabs) {
    const Type type = schema_[variable].type;
    std::uint64_t room = 0;
    nc_file_.file().inspect_together(
        [&] {
          std::uint64_t heap = 0;
          for (const auto& [slab, values] : own_parts(slabs)) {
            room = proto::checked_sum(room, allocation_bytes(nc_file_[variable], type, slab));
            if (type == Type::string) {
              nc_file_.dataset(variable).check_fits(values);
              heap += 2 * values.size() + heap_bytes_per_string * proto::element_count(slab.count);
            }
          }
          room = std::min(room, allocation_bytes(nc_file_[variable], type, slabs.bounds)) + heap;
        },
        &room);
    nc_file_.prepare_change(room);
    flush_if_cached_elsewhere(variable);
    nc_file_.file().change_together([&] {
      nc_file_.extend_datasets();
      ChunkTails tails(nc_file_, index_);
      for (const Slabs::Part& part : own_parts(slabs)) {
        tails.add(variable, part.slab);
      }
      tails.preserve();
      for (const auto& [slab, values] : own_parts(slabs)) {
        std::string rounded(values);
        round_values(nc_file_, variable, std::as_writable_bytes(std::span(rounded)));
        Dataset dataset = nc_file_.dataset(variable);
        if (const auto sieve = slabs.among_stored ? sieve_for(variable, slab) : std::nullopt) {
          sieve->put(rounded, std::bind_front(&Dataset::get, &dataset),
                     std::bind_front(&Dataset::put, &dataset));
        } else {
          dataset.put(slab, rounded);
        }
      }
    });
  }

  DriverState& library_;
  const AggregatorGroup& group_;
  const proto::Schema& schema_;
  Netcdf4File nc_file_;
  ChunkIndex index_{nc_file_};
};

}  // namespace
}  // namespace hdf5

Driver hdf5_driver(const AggregatorGroup& group, std::uint32_t open_datasets, const ForkServer* inspector) {
  const auto library = std::make_shared<hdf5::DriverState>(hdf5::DriverState{
      .group = group, .datasets = hdf5::DatasetPool(open_datasets), .inspector = inspector});
  return [library](const BackendOptions& options, proto::Schema& schema) {
    if (!library->started) {
      library->started = true;
      hdf5::start_library();
    }
    return std::make_unique<hdf5::Netcdf4Backend>(*library, options, schema);
  };
}

}  // namespace millrace::server
