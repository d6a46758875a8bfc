// Creates and opens files, and holds what all files of one aggregator share.
#pragma once

#include <filesystem>
#include <memory>
#include <set>

#include "server/storage/backend/single_node.hpp"
#include "server/storage/crash_safe_file.hpp"
#include "server/system/settings.hpp"

namespace millrace::server {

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

  // Paths are absolute. A path has one writer at a time.
  std::unique_ptr<CrashSafeFile> create(const std::filesystem::path& path, const proto::FileOptions& options);
  std::unique_ptr<CrashSafeFile> open(const std::filesystem::path& path, Mode mode,
                                      const proto::FileOptions& options);

  std::size_t open_files() const { return pool_.size(); }
  std::uint64_t evictions() const { return pool_.evictions(); }

  // Whether a failure has left HDF5 unable to shut down. If so, the process must end without MPI_Finalize or
  // exit handlers.
  bool cannot_shut_down() const { return cannot_shut_down_; }

 private:
  friend class CrashSafeFile;

  const Driver& driver(Format format, Caching caching) const;

  const AggregatorGroup& group_;
  StorageSettings settings_;
  std::uint64_t scratch_bytes_;
  const ForkServer* inspector_;
  Pool pool_;
  WrittenPaths written_paths_;
  std::set<CrashSafeFile*> readers_;  // the files that are open for reading only
  FileSystems file_systems_{group_};
  bool cannot_shut_down_ = false;
  Driver classic_ = classic_driver(group_);
  Driver hdf5_ = hdf5_driver(group_, settings_.open_datasets, inspector_);

  // For file systems that only aggregator 0 may use.
  AggregatorGroup alone_{MPI_COMM_SELF};
  Driver single_node_classic_ = single_node_driver(group_, classic_driver(alone_));
  Driver single_node_hdf5_ =
      single_node_driver(group_, hdf5_driver(alone_, settings_.open_datasets, inspector_));
};

}  // namespace millrace::server
