// The life of one file, from creating or opening it to publishing or abandoning it.
#pragma once

#include <memory>
#include <optional>

#include "proto/base/first_failure.hpp"
#include "server/storage/backend/backend.hpp"
#include "server/storage/backend/single_node.hpp"
#include "server/storage/fill/filled_values.hpp"
#include "server/storage/output_path.hpp"
#include "server/storage/pool.hpp"
#include "server/storage/storage.hpp"

namespace millrace::server {

class PooledFile;

// The state that all files of one aggregator have in common.
struct SharedStorageState {
  const AggregatorGroup& group;
  StorageSettings settings;
  std::uint64_t scratch_bytes;
  const ForkServer* inspector;
  Pool pool;
  WrittenPaths written;
  std::set<PooledFile*> readers;  // the files that are open for reading only
  FileSystems file_systems{group};
  std::unique_ptr<Driver> classic = classic_driver(group);
  std::unique_ptr<Driver> hdf5 = hdf5_driver(group, settings.open_datasets, inspector);

  // For file systems that only aggregator 0 may use.
  AggregatorGroup alone{MPI_COMM_SELF};
  std::unique_ptr<Driver> single_node_classic = single_node_driver(group, classic_driver(alone));
  std::unique_ptr<Driver> single_node_hdf5 =
      single_node_driver(group, hdf5_driver(alone, settings.open_datasets, inspector));
};

// pooled_file_sync.cpp has sync(), close() and abandon(), and pooled_file.cpp has the rest.
class PooledFile final : public StoredFile, Pool::Member {
 public:
  // One call of create() or open() follows.
  PooledFile(SharedStorageState& shared, const std::filesystem::path& path, Mode mode,
             const proto::FileOptions& options);
  ~PooledFile() override;
  void create();
  void open();

  const proto::Schema& schema() const override { return schema_; }
  FileNumber number() const override { return output_path_.number(); }
  void define(const proto::Definition& definition) override;
  void prepare_write(std::span<const Target> targets) override;
  Layout layout(proto::VariableId variable) const override { return backend_->layout(variable); }
  void write(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine) override;
  void complete(const Target& target) override;
  void prepare_read(const Target& target) override;
  void read(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine) override;
  void advise_of_read(const ValueRun& value_run) override;
  void put_slabs(proto::VariableId variable, const Slabs& slabs) override;
  std::vector<std::string> get_slabs(proto::VariableId variable, const Slabs& slabs) override;
  void reload() override;
  bool has_lost_name() override;
  void sync() override;
  void withhold() override { options_.publish_at_sync = false; }
  void close() override;
  std::filesystem::path abandon() override;

 private:
  void evict() noexcept override;

  void load();
  BackendOptions backend_options(Format format);
  Driver& driver(Format format) const;
  void set_backend(std::unique_ptr<Backend> backend);

  void check_usable() const;
  void check_writable() const;
  void run_check(const std::function<void()>& check) const;
  void run_change(const std::function<void()>& change);
  static bool try_step(const std::function<void()>& step) noexcept;

  void outdate_readers() const;
  void refresh_caches();
  void ensure_open();
  std::optional<Descriptor> close_backend(void (Backend::*how)() = &Backend::close);
  void continue_in_copy();
  void apply_definitions();
  void check_parts(proto::VariableId variable, const Slabs& slabs) const;
  void flush_to_storage(const Descriptor& file);
  void start_journal(const Descriptor& file);
  void end_journal(const Descriptor& file);
  void check_undisturbed();
  bool is_disturbed();
  void rename_at_sync();
  bool try_to_finish(Descriptor& file);
  void release();

  SharedStorageState& shared_;
  Mode mode_;
  proto::FileOptions options_;
  Striping wanted_striping_;  // on aggregator 0
  OutputPath output_path_;
  Journal journal_{output_path_.name()};
  proto::Schema schema_;
  std::unique_ptr<Backend> backend_;
  std::optional<FilledValues> values_;
  // Set while the backend is open. The Descriptor is empty on an aggregator that does not open the file.
  std::optional<Descriptor> descriptor_;
  proto::FirstFailure failure_;  // after a failed change the file may lack data, and is never published
  bool unsynced_ = false;
  bool confirmed_ = false;  // this inode holds confirmed data: it was synced, or existed before
  bool flush_failed_ = false;
  bool outdated_ = false;  // for a reader: this server has changed the file since the backend was opened
  bool released_ = false;
};

}  // namespace millrace::server
