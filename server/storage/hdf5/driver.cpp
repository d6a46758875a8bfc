// netCDF-4 behind the interface of backend.hpp.

#include <algorithm>

#include "proto/errors.hpp"
#include "server/codec/bit_round.hpp"
#include "server/storage/backend.hpp"
#include "server/storage/hdf5/compressed.hpp"
#include "server/storage/hdf5/read_ahead.hpp"
#include "server/storage/hdf5/room.hpp"
#include "server/storage/hdf5/types.hpp"
#include "server/storage/hdf5/zstd_filter.hpp"

namespace millrace::server {
namespace hdf5 {
namespace {

using proto::VariableId;

constexpr std::uint64_t heap_bytes_per_string = 48;  // beside its characters

void hand_over(const Team& team, std::string& bytes, std::uint32_t from, std::uint32_t to) {
  std::uint64_t size = bytes.size();
  if (from != to && team.rank() == from) {
    send(team, to, std::as_writable_bytes(std::span(&size, 1)));
    send(team, to, std::as_writable_bytes(std::span(bytes)));
    bytes.clear();
  } else if (from != to && team.rank() == to) {
    receive(team, from, std::as_writable_bytes(std::span(&size, 1)));
    bytes.resize(size);
    receive(team, from, std::as_writable_bytes(std::span(bytes)));
  }
}

class Netcdf4Backend final : public Backend {
 public:
  Netcdf4Backend(Library& library, const BackendOptions& options, const proto::Schema& schema, bool exists)
      : library_(library), team_(library.team), schema_(schema), store_(library, options, schema, exists) {}

  void load(proto::Schema& schema) { store_.load(schema); }
  void define() override { store_.define(); }
  bool fills_itself(VariableId variable) const override { return store_[variable].fills_itself; }
  void read_ahead(const Extent& extent) override { hdf5::read_ahead(store_, extent); }
  void flush() override { store_.flush(); }
  void close() override { store_.close(); }
  void reopen(const std::filesystem::path& path) override { store_.file().move_to(path); }

  Layout layout(VariableId variable) const override {
    const StoredVariable& stored = store_[variable];
    Layout layout{.cell = std::max<std::uint64_t>(1, store_.file().options().stripe_size)};
    if (stored.chunks.empty()) {
      layout.origin = stored.offset;
      layout.record_stride =
          proto::element_count(schema_.record_shape(variable)) * stored_size(schema_[variable].type);
    } else {
      layout = banded_layout(store_.shape(variable), stored.chunks, schema_.has_records(variable),
                             stored_size(schema_[variable].type));
    }
    layout.space = stored.offset != 0 ? 0 : index_of(variable) + 1;
    if (store_.usual_access().kind == Access::Kind::single && !stored.coded) {
      layout.only_writer = store_.usual_access().owner;
    }
    return layout;
  }

  void write(std::span<const VariableId> variables, std::span<const Extent> given) override {
    std::vector<Extent> mine(given.begin(), given.end());
    std::vector<std::vector<std::byte>> assembled;
    for (Extent& extent : mine) {
      if (const std::size_t width = size_of(schema_[extent.variable].type); extent.source != nullptr) {
        extent.copy_to(assembled.emplace_back(extent.count * width).data(), width);
        extent.data = assembled.back().data();
      }
      round(extent.variable, {extent.data, extent.count * size_of(schema_[extent.variable].type)});
    }
    write_blocks(variables, blocks_by_variable(mine));
  }

  void read(std::span<const VariableId> variables, std::span<const Extent> mine) override {
    std::vector<VariableBlock> blocks = blocks_by_variable(mine);
    store_.enter(variables);
    store_.file().look([&] { for_each_plain(variables, blocks, &Store::open, &Dataset::read); });
    if (keep_coded(variables, blocks)) {
      read_compressed(store_, workshop(), blocks);
    }
  }

  void put(VariableId variable, const proto::Slab& slab, std::string_view given) override {
    const bool whole_chunks = store_[variable].coded && is_dense(slab);
    store_.enter({&variable, 1});
    const std::uint32_t writer = whole_chunks ? 0 : store_.file().access().owner;
    std::string copy;
    if (writer != 0 || schema_[variable].encoding.keep_bits != 0) {
      copy = given;
      round(variable, std::as_writable_bytes(std::span(copy)));
      hand_over(team_, copy, 0, writer);
      given = copy;
    }
    if (whole_chunks) {
      const VariableBlock block{variable, block_of(slab, given)};
      write_blocks({&variable, 1}, std::vector(team_.rank() == 0 ? 1 : 0, block));
    } else {
      put_from(writer, variable, slab, given);
    }
  }

  std::string get(VariableId variable, const proto::Slab& slab) override {
    store_.enter({&variable, 1});
    const std::uint32_t reader = store_.file().access().owner;
    std::string values;
    store_.file().look([&] {
      if (auto dataset = store_.open(variable); dataset && team_.rank() == reader) {
        values = dataset->get(slab);
      }
    });
    hand_over(team_, values, reader, 0);
    return values;
  }

 private:
  Workshop& workshop() {
    if (!library_.workshop) {
      library_.workshop = std::make_unique<Workshop>(team_, store_.file().options().scratch_bytes);
    }
    return *library_.workshop;
  }

  void round(VariableId id, std::span<std::byte> values) const {
    if (const int keep_bits = schema_[id].encoding.keep_bits; keep_bits != 0) {
      codec::bit_round(schema_[id].type, values, keep_bits, store_[id].fill, schema_[id].attributes);
    }
  }

  std::vector<VariableBlock> blocks_by_variable(std::span<const Extent> extents) const {
    std::vector<VariableBlock> blocks;
    for (const Extent& extent : extents) {
      for (Block& block : store_.blocks(extent)) {
        blocks.push_back({extent.variable, std::move(block)});
      }
    }
    std::ranges::stable_sort(blocks, {}, &VariableBlock::variable);
    return blocks;
  }

  // Opens every variable, and moves the blocks of those that are not compressed.
  void for_each_plain(std::span<const VariableId> variables, std::span<const VariableBlock> blocks,
                      std::optional<Dataset> (Store::*open)(VariableId),
                      void (Dataset::*move)(const Block&)) {
    FirstFailure failure;
    for (const VariableId id : variables) {
      failure.guard([&] {
        std::optional<Dataset> dataset = (store_.*open)(id);
        if (store_[id].coded) {
          return;
        }
        for (const VariableBlock& each : std::ranges::equal_range(blocks, id, {}, &VariableBlock::variable)) {
          if (!dataset) {
            proto::fail(ErrorCode::invalid, "aggregator ", team_.rank(), " cannot reach variable '",
                        schema_[id].name, "'");
          }
          (*dataset.*move)(each.block);
        }
      });
    }
    failure.rethrow();
  }

  // Returns whether any aggregator may have blocks left.
  bool keep_coded(std::span<const VariableId> variables, std::vector<VariableBlock>& blocks) const {
    std::erase_if(blocks, [&](const VariableBlock& each) { return !store_[each.variable].coded; });
    return std::ranges::any_of(variables, [&](VariableId id) { return store_[id].coded; });
  }

  void write_blocks(std::span<const VariableId> variables, std::vector<VariableBlock> blocks) {
    const auto allocated_by_hdf5 = [&](VariableId id) { return !store_[id].parallel && !store_[id].coded; };
    std::uint64_t room = 0;
    if (std::ranges::any_of(variables, allocated_by_hdf5)) {
      for (const auto& [id, block] : blocks) {
        room +=
            allocated_by_hdf5(id) ? allocation_bytes(store_[id], schema_[id].type, slab_of(block.box)) : 0;
      }
      team_.maximum({&room, 1});
    }
    store_.prepare_change(variables, room);
    store_.file().change([&] { for_each_plain(variables, blocks, &Store::open_extended, &Dataset::write); });
    if (keep_coded(variables, blocks)) {
      write_compressed(store_, workshop(), blocks);
    }
  }

  void put_from(std::uint32_t writer, VariableId variable, const proto::Slab& slab, std::string_view values) {
    std::uint64_t room = allocation_bytes(store_[variable], schema_[variable].type, slab);
    if (schema_[variable].type == Type::string) {
      store_.file().look([&] {
        if (const auto dataset = store_.open(variable)) {
          dataset->check_fits(values);
        }
      });
      room += 2 * values.size() + heap_bytes_per_string * proto::element_count(slab.count);
      team_.maximum({&room, 1});
    }
    store_.prepare_change({&variable, 1}, room);
    store_.file().change([&] {
      if (auto dataset = store_.open_extended(variable); dataset && team_.rank() == writer) {
        dataset->put(slab, values);
      }
    });
  }

  Library& library_;
  const Team& team_;
  const proto::Schema& schema_;
  Store store_;
};

class Netcdf4Driver final : public Driver {
 public:
  Netcdf4Driver(const Team& team, std::uint32_t open_datasets)
      : library_{.team = team, .datasets = DatasetPool(open_datasets)} {}

  std::unique_ptr<Backend> create(const BackendOptions& options, const proto::Schema& schema) override {
    start();
    return std::make_unique<Netcdf4Backend>(library_, options, schema, false);
  }

  std::unique_ptr<Backend> open(const BackendOptions& options, proto::Schema& schema) override {
    start();
    auto backend = std::make_unique<Netcdf4Backend>(library_, options, schema, true);
    backend->load(schema);
    return backend;
  }

  bool wedged() const override { return library_.wedged; }

 private:
  // A server that writes only classic files never starts HDF5.
  void start() {
    if (!std::exchange(started_, true)) {
      H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
      register_zstd_filter();
    }
  }

  Library library_;
  bool started_ = false;
};

}  // namespace
}  // namespace hdf5

std::unique_ptr<Driver> hdf5_driver(const Team& team, std::uint32_t open_datasets) {
  return std::make_unique<hdf5::Netcdf4Driver>(team, open_datasets);
}

}  // namespace millrace::server
