#include "server/storage/hdf5/store.hpp"

#include <algorithm>

#include "proto/errors.hpp"
#include "server/storage/hdf5/changes.hpp"
#include "server/storage/hdf5/definitions.hpp"
#include "server/storage/hdf5/inventory.hpp"
#include "server/storage/hdf5/room.hpp"
#include "server/storage/hdf5/scales.hpp"

namespace millrace::server::hdf5 {
namespace {

using Kind = Access::Kind;
using proto::VariableId;

constexpr std::uint64_t reference_bytes = 32;  // in a scale's list of users, old and new

// Parallel HDF5 cannot write strings, and would allocate a placeholder's unused values.
bool needs_serial_hdf5(const Changes& changes, const Catalog& catalog) {
  const auto is_serial = [&](std::size_t v) { return !catalog.variables[v].parallel; };
  const auto is_placeholder = [&](std::size_t d) {
    return changes.dimensions[d].scale == Scale::placeholder;
  };
  return std::ranges::any_of(changes.new_scales, is_placeholder) ||
         std::ranges::any_of(changes.revised_variables, is_serial) ||
         std::ranges::any_of(changes.created, [](const auto& entry) { return !entry.second.parallel; });
}

void share_offsets(const Team& team, Changes& changes) {
  std::vector<std::uint64_t> offsets;
  for (const auto& [v, stored] : changes.created) {
    offsets.push_back(stored.offset);
  }
  team.maximum(offsets);
  auto offset = offsets.begin();
  for (auto& [v, stored] : changes.created) {
    stored.offset = *offset++;
  }
}

}  // namespace

Store::Store(Library& library, const BackendOptions& options, const proto::Schema& schema, bool exists)
    : library_(library), schema_(schema), file_(library, options, exists) {}

void Store::load(proto::Schema& schema) {
  Inventory inventory;
  file_.enter({Kind::reading});
  file_.look([&] {
    if (library_.team.rank() == 0) {
      decoding([&] { inventory = take_inventory(file_.id()); });
    }
  });
  share(library_.team, inventory);
  schema = proto::Schema(Format::netcdf4, std::move(inventory.groups), std::move(inventory.dimensions),
                         std::move(inventory.variables));
  catalog_ = std::move(inventory.catalog);
  revision_ = schema.revision();
  choose_access();
  count_growth();
  file_.enter(usual_);
}

Alignment Store::alignment() const {
  return {library_.team.size() > 1 ? std::max<std::uint64_t>(1, file_.options().stripe_size) : 1};
}

void Store::choose_access() {
  if (!file_.options().writable) {
    usual_ = {Kind::reading};
    return;
  }
  bool parallel = library_.team.size() > 1;
  double bytes = 0;
  double padded = 0;
  for (std::size_t v = 0; v < catalog_.variables.size(); ++v) {
    const proto::Variable& variable = schema_.variables()[v];
    const StoredVariable& stored = catalog_.variables[v];
    parallel =
        parallel && (stored.parallel || variable.type == Type::string || !variable.unsupported.empty());
    if (!stored.chunks.empty()) {
      const std::uint64_t chunk = proto::element_count(stored.chunks) * size_of(variable.type);
      bytes += static_cast<double>(chunk);
      padded += static_cast<double>(alignment().padded(chunk));
    }
  }
  if (parallel) {
    // Alignment is the whole file's, and a user's chunks of just over a stripe would double its size.
    usual_ = {Kind::shared, 0, alignment().stripe > 1 && bytes > 0 && padded <= bytes * 4 / 3};
    return;
  }
  if (!turn_) {
    turn_ = library_.next_owner++ % library_.team.size();
  }
  usual_ = {Kind::single, *turn_};
}

void Store::count_growth() {
  growth_ = 0;
  for (std::size_t v = 0; v < catalog_.variables.size(); ++v) {
    const StoredVariable& stored = catalog_.variables[v];
    growth_ = proto::checked_sum(
        growth_, reference_bytes * stored.extent.size() +
                     growth_bytes(stored, schema_.variables()[v].type, full_extent(catalog_, schema_, v),
                                  usual_.aligned ? alignment() : Alignment{}));
  }
  growth_ += usual_.aligned ? alignment().stripe : 0;
}

// A new file's definitions are made by one aggregator, which spares the others the same work.
void Store::apply_definitions() {
  Changes changes = plan_changes(schema_, catalog_, library_.team.size(), alignment());
  file_.enter(catalog_.groups.empty() || needs_serial_hdf5(changes, catalog_) ? alone() : usual_);
  file_.reserve(proto::checked_sum(changes.bytes, growth_));
  if (!changes.created.empty() && changes.created.begin()->first < catalog_.variables.size()) {
    file_.close_datasets();
  }
  unflushed_ = true;
  file_.change([&] {
    if (file_.is_open_here()) {
      write_definitions(file_.id(), schema_, catalog_, changes);
    }
  });
  if (!changes.created.empty()) {
    share_offsets(library_.team, changes);
  }
  record_changes(std::move(changes), schema_, catalog_);
  revision_ = schema_.revision();
  choose_access();
}

void Store::define() {
  const bool revised = revision_ != schema_.revision();
  if (revised) {
    apply_definitions();
  }
  if (!revised && std::ranges::equal(schema_.dimensions(), catalog_.dimensions, {}, &proto::Dimension::length,
                                     &StoredDimension::length)) {
    return;
  }
  const std::vector<StoredDimension> before = catalog_.dimensions;
  for (std::size_t d = 0; d < before.size(); ++d) {
    catalog_.dimensions[d].length = schema_.dimensions()[d].length;
  }
  try {
    count_growth();
    prepare_change({});
  } catch (const Error&) {
    // The file can still be closed as it was.
    for (std::size_t d = 0; d < before.size(); ++d) {
      catalog_.dimensions[d].length =
          schema_.dimensions()[d].unlimited ? before[d].length : schema_.dimensions()[d].length;
    }
    count_growth();
    throw;
  }
}

std::vector<Block> Store::blocks(const Extent& extent) const {
  return blocks_of(extent, shape(extent.variable), schema_.has_records(extent.variable),
                   size_of(schema_[extent.variable].type));
}

void Store::enter(std::span<const VariableId> variables) {
  const auto holds_strings = [&](VariableId id) { return schema_[id].type == Type::string; };
  file_.enter(usual_.kind == Kind::shared && std::ranges::any_of(variables, holds_strings) ? alone()
                                                                                           : usual_);
}

void Store::prepare_change(std::span<const VariableId> variables, std::uint64_t bytes) {
  if (!variables.empty() || file_.access().kind == Kind::closed) {
    enter(variables);
  }
  file_.reserve(proto::checked_sum(growth_, bytes));
  unflushed_ = true;
}

std::optional<Dataset> Store::open(VariableId id) {
  Handle& place = file_.place_of(index_of(id));
  if (!file_.is_open_here()) {
    return std::nullopt;
  }
  return Dataset(file_.id(), place, schema_[id], (*this)[id]);
}

std::optional<Dataset> Store::open_extended(VariableId id) {
  StoredVariable& stored = catalog_.variables[index_of(id)];
  const proto::Shape extent = full_extent(catalog_, schema_, index_of(id));
  const Alignment padding = usual_.aligned ? alignment() : Alignment{};
  growth_ -= std::min(growth_, growth_bytes(stored, schema_[id].type, extent, padding));
  const proto::Shape before = std::exchange(stored.extent, extent);
  std::optional<Dataset> dataset = open(id);
  if (dataset && before != extent) {
    dataset->extend_from(before);
  }
  return dataset;
}

// netCDF-C would supply the missing records of a short dataset, but h5py would not.
void Store::extend_all(bool strings) {
  std::vector<VariableId> behind;
  for (std::size_t v = 0; v < catalog_.variables.size(); ++v) {
    if ((schema_.variables()[v].type == Type::string) == strings &&
        catalog_.variables[v].extent != full_extent(catalog_, schema_, v)) {
      behind.push_back(static_cast<VariableId>(v));
    }
  }
  if (behind.empty()) {
    return;
  }
  prepare_change(behind);
  file_.change([&] {
    FirstFailure failure;
    for (const VariableId id : behind) {
      failure.guard([&] { open_extended(id); });
    }
    failure.rethrow();
  });
}

void Store::complete() {
  extend_all(false);
  extend_all(true);
  if (std::ranges::none_of(catalog_.dimensions, &StoredDimension::stale)) {
    return;
  }
  prepare_change({});
  file_.change([&] {
    if (file_.is_open_here()) {
      write_reference_lists(file_.id(), schema_, catalog_);
    }
  });
  for (StoredDimension& dimension : catalog_.dimensions) {
    dimension.stale = false;
  }
}

void Store::flush() {
  if (!revision_) {
    define();
  }
  if (unflushed_) {
    complete();
    file_.flush();
    unflushed_ = false;
  }
}

void Store::close() {
  FirstFailure failure;
  if (unflushed_ && !file_.failed()) {
    failure.guard([&] { complete(); });
  }
  failure.guard([&] { file_.close(); });
  failure.rethrow();
  unflushed_ = false;
}

}  // namespace millrace::server::hdf5
