// Files as the rest of the server sees them: always open, filled where nothing was written, and published
// whole.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "proto/model/file_options.hpp"
#include "proto/model/region.hpp"
#include "proto/model/schema.hpp"
#include "server/storage/files/writer_lock.hpp"
#include "server/storage/values/slabs.hpp"
#include "server/system/aggregator_group.hpp"
#include "server/system/fork_server.hpp"
#include "server/system/settings.hpp"

namespace millrace::server {

// What a decomposed write or read covers: `slab`, or else one record. `shape` is the decomposition's.
struct Target {
  proto::VariableId variable{};
  std::optional<std::uint64_t> record;
  proto::Shape shape;
  std::optional<proto::Slab> slab;

  proto::Region region(const proto::Schema& schema) const;
};

// Every call but schema(), number(), layout() and advise_of_read() is collective, with the same arguments
// everywhere except for the data, and either succeeds everywhere or throws the same Error, naming the file,
// everywhere. Each file ends with close() or abandon(); the destructor never enters a collective.
class StoredFile {
 public:
  StoredFile() = default;
  StoredFile(const StoredFile&) = delete;
  StoredFile& operator=(const StoredFile&) = delete;
  virtual ~StoredFile() = default;

  virtual const proto::Schema& schema() const = 0;
  virtual FileNumber number() const = 0;  // the same for all names of one file, and on every aggregator

  // The definition is written to the file at the next access to values, sync or close.
  virtual void define(const proto::Definition& definition) = 0;

  // Checks the targets and makes room for them. No two have hulls that overlap. A write of several rounds is
  // prepared again for each batch.
  virtual void prepare_write(std::span<const Target> targets) = 0;
  virtual Layout layout(proto::VariableId variable) const = 0;
  virtual void write(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine) = 0;

  // Notes that every element of the target has been written. A target that was partly written and never
  // completed is overwritten with fill values.
  virtual void complete(const Target& target) = 0;

  // Checks the target, and fills it first if it was never written.
  virtual void prepare_read(const Target& target) = 0;
  virtual void read(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine) = 0;
  virtual void advise_of_read(const ValueRun& value_run) = 0;

  // The values come from, and go to, aggregator 0 alone. A get returns those of each part.
  virtual void put_slabs(proto::VariableId variable, const Slabs& slabs) = 0;
  virtual std::vector<std::string> get_slabs(proto::VariableId variable, const Slabs& slabs) = 0;

  // For a reader: takes up what is stored now. Throws, and stays as it was, if the file no longer has the
  // definitions that the reader knows.
  virtual void reload() = 0;

  // For a reader: whether the file has been removed, or replaced by another.
  virtual bool has_lost_name() = 0;

  // On return the file is valid, filled and on storage.
  virtual void sync() = 0;

  // From now on, no sync gives the file its name. Not collective.
  virtual void withhold() = 0;

  // Syncs, and gives a new file its name. The file is released even when this throws.
  virtual void close() = 0;

  // Leaves the file unpublished and as valid as possible, and returns its path. Never throws.
  virtual std::filesystem::path abandon() = 0;
};

// Whether every id of `earlier` means the same in `later`, which may have more definitions and records.
bool extends(const proto::Schema& later, const proto::Schema& earlier);

// Starts the process that reads the metadata of netCDF-4 files, on which HDF5 may crash. Call this before
// MPI_Init, and before any thread starts.
std::unique_ptr<ForkServer> start_inspector();

// The files of one aggregator, behind a pool that keeps a bounded number open. Outlives its files.
class Storage {
 public:
  // Collective. `scratch_bytes` bounds the buffers that storage holds for itself: fill values, compressed
  // chunks. Aggregator 0 uses the inspector; without one, it reads metadata in its own process.
  Storage(const AggregatorGroup& group, const StorageSettings& settings, std::uint64_t scratch_bytes,
          const ForkServer* inspector = nullptr);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  // Paths are absolute. A path has one writer at a time.
  std::unique_ptr<StoredFile> create(const std::filesystem::path& path, const proto::FileOptions& options);
  std::unique_ptr<StoredFile> open(const std::filesystem::path& path, Mode mode,
                                   const proto::FileOptions& options);

  std::size_t open_files() const;
  std::uint64_t evictions() const;

  // Whether a failure has left HDF5 unable to shut down. If so, the process must end without MPI_Finalize or
  // exit handlers.
  bool cannot_shut_down() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace millrace::server
