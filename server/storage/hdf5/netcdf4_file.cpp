#include "server/storage/hdf5/netcdf4_file.hpp"

#include <fcntl.h>

#include <algorithm>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/base/first_failure.hpp"
#include "server/storage/hdf5/geometry/room.hpp"
#include "server/storage/hdf5/library/types.hpp"
#include "server/storage/hdf5/metadata/definitions.hpp"
#include "server/storage/hdf5/metadata/inspector.hpp"
#include "server/storage/hdf5/metadata/scales.hpp"
#include "server/system/log.hpp"

namespace millrace::server::hdf5 {
namespace {

using proto::VariableId;

constexpr std::uint64_t reference_bytes = 32;  // an entry in a scale's old and new REFERENCE_LIST

void broadcast_offsets(const AggregatorGroup& group, Changes& changes) {
  std::vector<std::uint64_t> offsets;
  for (const auto& [v, stored] : changes.created) {
    offsets.push_back(stored.offset);
  }
  group.maximum(offsets);
  auto offset = offsets.begin();
  for (auto& [v, stored] : changes.created) {
    stored.offset = *offset++;
  }
}

}  // namespace

Netcdf4File::Netcdf4File(DriverState& library, const BackendOptions& options, const proto::Schema& schema)
    : library_(library), schema_(schema), file_(library, options) {}

void Netcdf4File::load(proto::Schema& schema) {
  std::string packed;
  file_.inspect_together([&] {
    if (library_.group.rank() == 0) {
      const Descriptor file(file_.options().path, O_RDONLY, "open", file_.options().name);
      if (library_.inspector != nullptr && !library_.inspector->is_alive()) {
        log_warning(
            "millrace-helper has been killed; until the server is restarted, a damaged netCDF-4 file may end "
            "it");
        library_.inspector = nullptr;
      }
      if (library_.inspector != nullptr) {
        packed = library_.inspector->run(file.number());
      } else {
        packed = packed_inventory(file.number());
      }
    }
  });
  library_.group.broadcast(packed);
  file_.inspect_together([&] {
    const auto inventory = proto::parse<wire::Inventory>(std::exchange(packed, {}));
    schema = from_wire(inventory.schema());
    catalog_ = from_wire(inventory.catalog());
  });
  revision_ = schema.revision();
  count_growth();
  note_confirmed();
  open();
}

void Netcdf4File::note_confirmed() {
  for (StoredVariable& stored : catalog_.variables) {
    stored.confirmed_extent = stored.extent;
  }
  saved_small_tails_ = false;
}

std::uint64_t Netcdf4File::stripe() const {
  return library_.group.size() > 1 ? std::max<std::uint64_t>(1, file_.options().stripe_size) : 1;
}

Alignment Netcdf4File::alignment(std::size_t variable) const {
  return chunk_alignment(catalog_.variables[variable], schema_.variables()[variable].type, stripe());
}

void Netcdf4File::count_growth() {
  growth_ = 0;
  bool aligned = false;
  for (std::size_t v = 0; v < catalog_.variables.size(); ++v) {
    const StoredVariable& stored = catalog_.variables[v];
    const std::uint64_t bytes =
        growth_bytes(stored, schema_.variables()[v].type, full_extent(catalog_, schema_, v), alignment(v));
    growth_ = proto::checked_sum(growth_, reference_bytes * stored.extent.size() + bytes);
    aligned = aligned || alignment(v).stripe > 1;
  }
  growth_ += aligned ? stripe() : 0;
}

void Netcdf4File::apply_definitions() {
  Changes changes = plan_changes(schema_, catalog_, library_.group.size(), {.stripe = stripe()});
  prepare_change(changes.bytes);
  const auto frees_cached_bytes = [&](const auto& created) {
    return file_.unflushed_writes().has_variable(static_cast<VariableId>(created.first));
  };
  if (std::ranges::any_of(changes.created, frees_cached_bytes)) {
    file_.flush_caches();
  }
  file_.change_together([&] {
    extend_datasets();
    if (!changes.created.empty() && changes.created.begin()->first < catalog_.variables.size()) {
      file_.close_datasets();
    }
    if (file_.has_metadata()) {
      write_definitions(file_.io(), file_.id(), schema_, catalog_, changes);
    }
  });
  if (!changes.created.empty()) {
    broadcast_offsets(library_.group, changes);
  }
  record_changes(std::move(changes), schema_, catalog_);
  revision_ = schema_.revision();
}

void Netcdf4File::define() {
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
    prepare_change();
  } catch (const Error&) {
    // Restore the lengths of the unlimited dimensions, so that the file can still be closed as it was.
    for (std::size_t d = 0; d < before.size(); ++d) {
      catalog_.dimensions[d].length =
          schema_.dimensions()[d].unlimited ? before[d].length : schema_.dimensions()[d].length;
    }
    count_growth();
    throw;
  }
}

void Netcdf4File::prepare_change(std::uint64_t bytes) {
  open();
  file_.reserve(proto::checked_sum(growth_ + pending_growth_, bytes));
  changed_since_flush_ = true;
}

void Netcdf4File::extend(std::span<const VariableId> variables) {
  for (const VariableId id : variables) {
    StoredVariable& stored = catalog_.variables[index_of(id)];
    proto::Shape extent = full_extent(catalog_, schema_, index_of(id));
    if (extent == stored.extent) {
      continue;
    }
    const std::uint64_t bytes = growth_bytes(stored, schema_[id].type, extent, alignment(index_of(id)));
    growth_ -= std::min(growth_, bytes);
    pending_growth_ += stored.sparse ? 0 : bytes;  // the write that allocates its chunks counts them
    std::swap(stored.extent, extent);
    if (library_.group.rank() == 0) {
      short_datasets_.emplace(id, std::move(extent));
    }
  }
}

void Netcdf4File::extend_datasets() {
  pending_growth_ = 0;
  while (!short_datasets_.empty()) {
    dataset_id(short_datasets_.begin()->first);
  }
}

hid_t Netcdf4File::dataset_id(VariableId id) {
  const StoredVariable& stored = (*this)[id];
  Handle& place = file_.dataset_handle(index_of(id));
  if (!place.is_open()) {
    place = Handle(H5Dopen2(file_.id(), stored.path.c_str(), H5P_DEFAULT), "open variable", schema_[id].name);
  }
  const auto pending = short_datasets_.extract(id);
  if (pending) {
    file_.allocator().align(alignment(index_of(id)));
    const herr_t result = H5Dset_extent(place, sizes(stored.extent).data());
    file_.allocator().align({});
    check(result, "extend variable", schema_[id].name);
    if (!stored.shape_to_fill.empty()) {
      Dataset(file_.io(), place, schema_[id], stored).fill_extension(pending.mapped());
    }
    if (schema_[id].type == Type::string) {
      Dataset(file_.io(), place, schema_[id], stored).allocate_strings(pending.mapped());
    }
  }
  return place;
}

Dataset Netcdf4File::dataset(VariableId id) {
  unwritten_.fill_variable(file_.io(), id);
  return {file_.io(), dataset_id(id), schema_[id], (*this)[id]};
}

// Fills what is unwritten, extends every dataset to its full extent, and rewrites the scales' outdated lists.
// netCDF-C would supply the missing records of a short dataset, but h5py would not.
void Netcdf4File::complete_datasets() {
  std::vector<VariableId> behind;
  for (std::size_t v = 0; v < catalog_.variables.size(); ++v) {
    if (catalog_.variables[v].extent != full_extent(catalog_, schema_, v)) {
      behind.push_back(static_cast<VariableId>(v));
    }
  }
  const bool stale = std::ranges::any_of(catalog_.dimensions, &StoredDimension::stale);
  if (stale || !behind.empty()) {
    prepare_change();
  } else {
    open();
  }
  extend(behind);
  file_.change_together([&] {
    extend_datasets();
    if (file_.has_metadata()) {
      unwritten_.fill_all(file_.io());
    }
    if (file_.has_metadata() && stale) {
      file_.io().write_as(Content::metadata, [&] { write_reference_lists(file_.id(), schema_, catalog_); });
      file_.io().preserve_free_space();
    }
  });
  for (StoredDimension& dimension : catalog_.dimensions) {
    dimension.stale = false;
  }
}

void Netcdf4File::flush() {
  if (!revision_) {
    define();
  }
  if (changed_since_flush_) {
    complete_datasets();
    if (file_.is_valid_only_when_closed()) {
      file_.close();
    } else {
      file_.flush();
    }
    changed_since_flush_ = false;
  }
  note_confirmed();
}

void Netcdf4File::close(Closing closing) {
  proto::FirstFailure failure;
  if (changed_since_flush_ && !file_.failed()) {
    failure.guard([&] { complete_datasets(); });
  }
  failure.guard([&] { file_.close(changed_since_flush_ ? closing : Closing::for_good); });
  failure.rethrow();
  changed_since_flush_ = changed_since_flush_ && closing == Closing::for_now;
}

}  // namespace millrace::server::hdf5
