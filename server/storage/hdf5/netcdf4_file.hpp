// A netCDF-4 file: the HDF5 file, and the catalog of the definitions that it holds.
#pragma once

#include <map>
#include <span>

#include "server/storage/hdf5/chunking.hpp"
#include "server/storage/hdf5/dataset.hpp"
#include "server/storage/hdf5/file/file.hpp"
#include "server/storage/hdf5/geometry/catalog.hpp"
#include "server/storage/hdf5/metadata/changes.hpp"
#include "server/storage/hdf5/unwritten_parts.hpp"

namespace millrace::server::hdf5 {

// Keeps the file's definitions in step with the schema. A dataset grows when it is next written, or else at a
// flush, so that a new record does not open every variable. Unless it says otherwise, every call that is not
// const is collective.
class Netcdf4File {
 public:
  Netcdf4File(DriverState& library, const BackendOptions& options, const proto::Schema& schema);

  // Reads an existing file's definitions into `schema`, which must be the one given to the constructor.
  void load(proto::Schema& schema);

  void define();
  void flush();
  void close(Closing closing);

  File& file() { return file_; }
  const File& file() const { return file_; }
  const proto::Schema& schema() const { return schema_; }
  const StoredVariable& operator[](proto::VariableId id) const { return catalog_.variables[index_of(id)]; }
  proto::Shape shape(proto::VariableId id) const { return defined_shape(catalog_, schema_[id]); }
  std::size_t element_bytes(proto::VariableId id) const { return size_of(schema_[id].type); }
  std::uint64_t stripe() const;  // 1 if nothing is gained by aligning
  Alignment alignment(std::size_t variable) const;
  std::size_t stored_variables() const { return catalog_.variables.size(); }

  void open() { file_.open(file_.options().writable ? Access::writing : Access::reading); }

  // Opens the file, and reserves room for extending all datasets and for `bytes` more.
  void prepare_change(std::uint64_t bytes = 0);

  // extend() sends nothing: it gives the variables their full extents in the catalog only. HDF5 extends each
  // dataset when it is next opened, and at the latest in extend_datasets(), which must be called within
  // File::change_together().
  void extend(std::span<const proto::VariableId> variables);
  void extend_datasets();

  // Not collective. For an aggregator that has the metadata, within File::inspect_together() or
  // change_together(). The result is valid until another dataset is opened.
  hid_t dataset_id(proto::VariableId id);
  Dataset dataset(proto::VariableId id);  // fills the variable's unwritten parts, of which HDF5 knows nothing
  UnwrittenParts& unwritten() { return unwritten_; }

  // Not collective. Whether ChunkTails has saved the small tails since the file was opened or synced.
  bool has_saved_small_tails() const { return saved_small_tails_; }
  void note_saved_small_tails() { saved_small_tails_ = true; }

 private:
  void apply_definitions();
  void count_growth();
  void complete_datasets();
  void note_confirmed();

  DriverState& library_;
  const proto::Schema& schema_;
  File file_;
  Catalog catalog_;
  UnwrittenParts unwritten_{catalog_};
  std::optional<std::uint64_t> revision_;
  std::map<proto::VariableId, proto::Shape> short_datasets_;  // their extents in the file, until extended
  std::uint64_t growth_ = 0;                                  // bytes for extending all other datasets
  std::uint64_t pending_growth_ = 0;                          // bytes for extending short_datasets_
  bool changed_since_flush_ = false;
  bool saved_small_tails_ = false;
};

}  // namespace millrace::server::hdf5
