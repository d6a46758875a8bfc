// netCDF-4 behind the interface of backend.hpp.

#include <algorithm>

#include "proto/errors.hpp"
#include "server/storage/backend.hpp"
#include "server/storage/hdf5/store.hpp"
#include "server/storage/hdf5/types.hpp"

namespace millrace::server {
namespace hdf5 {
namespace {

using Kind = Access::Kind;
using proto::VariableId;

// Takes `bytes` from one aggregator to another.
void hand_over(const Team& team, std::string& bytes, std::uint32_t from, std::uint32_t to) {
  if (from == to) {
    return;
  }
  std::uint64_t size = bytes.size();
  const auto pass = [&](std::span<std::byte> data) {
    const Team::Parcel parcel{team.rank() == from ? to : from, data};
    team.exchange({&parcel, team.rank() == from ? 1U : 0U}, {&parcel, team.rank() == to ? 1U : 0U});
  };
  pass(std::as_writable_bytes(std::span(&size, 1)));
  bytes.resize(size);
  pass(std::as_writable_bytes(std::span(bytes)));
}

class Netcdf4Backend final : public Backend {
 public:
  Netcdf4Backend(Library& library, const BackendOptions& options, const proto::Schema& schema, bool exists)
      : team_(library.team), schema_(schema), store_(library, options, schema, exists) {}

  void load(proto::Schema& schema) { store_.load(schema); }
  void define() override { store_.define(); }
  bool fills_itself(VariableId variable) const override { return store_[variable].fills_itself; }
  void flush() override { store_.flush(); }
  void close() override { store_.close(); }
  void reopen(const std::filesystem::path& path) override { store_.file().move_to(path); }
  void read_ahead(const Extent&) override {}

  Layout layout(VariableId variable) const override {
    const StoredVariable& stored = store_[variable];
    const proto::Shape shape = store_.shape(variable);
    Layout layout =
        banded_layout(shape, stored.chunks.empty() ? proto::Shape(shape.size(), 1) : stored.chunks,
                      schema_.has_records(variable), stored_size(schema_[variable].type));
    layout.space = index_of(variable) + 1;
    if (stored.chunks.empty()) {
      layout.space = stored.offset != 0 ? 0 : layout.space;
      layout.origin = stored.offset;
      layout.cell = std::max<std::uint64_t>(1, store_.file().options().stripe_size);
      layout.period = UINT64_MAX;
    }
    if (store_.usual_access().kind == Kind::single) {
      layout.only_writer = store_.usual_access().owner;
    }
    return layout;
  }

  void write(std::span<const VariableId> variables, std::span<const Extent> mine) override {
    store_.prepare_change(variables);
    store_.file().change([&] { transfer(variables, mine, true); });
  }

  void read(std::span<const VariableId> variables, std::span<const Extent> mine) override {
    store_.enter(variables);
    store_.file().look([&] { transfer(variables, mine, false); });
  }

  void put(VariableId variable, const proto::Slab& slab, std::string_view values) override {
    store_.prepare_change({&variable, 1});
    const std::uint32_t writer = store_.file().access().owner;
    std::string copy(values);
    hand_over(team_, copy, 0, writer);
    store_.file().change([&] {
      if (auto dataset = store_.open_extended(variable); team_.rank() == writer) {
        dataset->put(slab, copy);
      }
    });
  }

  std::string get(VariableId variable, const proto::Slab& slab) override {
    store_.enter({&variable, 1});
    const std::uint32_t reader = store_.file().access().owner;
    std::string values;
    store_.file().look([&] {
      if (auto dataset = store_.open(variable); team_.rank() == reader) {
        values = dataset->get(slab);
      }
    });
    hand_over(team_, values, reader, 0);
    return team_.rank() == 0 ? values : std::string();
  }

 private:
  void transfer(std::span<const VariableId> variables, std::span<const Extent> mine, bool writing) {
    std::vector<Extent> extents(mine.begin(), mine.end());
    std::ranges::stable_sort(extents, {}, &Extent::variable);
    FirstFailure failure;
    for (const VariableId id : variables) {
      failure.guard([&] {
        std::optional<Dataset> dataset = writing ? store_.open_extended(id) : store_.open(id);
        for (const Extent& extent : std::ranges::equal_range(extents, id, {}, &Extent::variable)) {
          for (const Block& block : store_.blocks(extent)) {
            writing ? dataset.value().write(block) : dataset.value().read(block);
          }
        }
      });
    }
    failure.rethrow();
  }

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
  static void start() { H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr); }

  Library library_;
};

}  // namespace
}  // namespace hdf5

std::unique_ptr<Driver> hdf5_driver(const Team& team, std::uint32_t open_datasets) {
  return std::make_unique<hdf5::Netcdf4Driver>(team, open_datasets);
}

}  // namespace millrace::server
