// The life of one file, from creating or opening it to publishing or abandoning it.
#pragma once

#include <memory>
#include <optional>

#include "server/storage/backend/backend.hpp"
#include "server/storage/backend/single_node.hpp"
#include "server/storage/fill/filled_values.hpp"
#include "server/storage/output_path.hpp"
#include "server/storage/pool.hpp"
#include "server/storage/storage.hpp"

namespace millrace::server {

class PooledFile;

// What the files of one aggregator share.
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

class PooledFile final : public StoredFile, Pool::Member {
 public:
  // One call of create() or open() follows.
  PooledFile(SharedStorageState& shared, const std::filesystem::path& path, Mode mode,
             const proto::FileOptions& options);
  ~PooledFile() override;
  void create();
  void open();

  const proto::Schema& schema() const override { return schema_; }
  const std::filesystem::path& location() const override { return output_path_.path(); }
  void define(const proto::Definition& definition) override;
  void prepare_write(std::span<const Target> targets) override;
  Layout layout(proto::VariableId variable) const override { return backend_->layout(variable); }
  void write(std::span<const proto::VariableId> variables, std::span<const Extent> mine) override;
  void complete(const Target& target) override;
  void prepare_read(const Target& target) override;
  void read(std::span<const proto::VariableId> variables, std::span<const Extent> mine) override;
  void read_ahead(const Extent& extent) override;
  void put_slabs(proto::VariableId variable, const Slabs& slabs) override;
  std::vector<std::string> get_slabs(proto::VariableId variable, const Slabs& slabs) override;
  void sync() override;
  void withhold() override { options_.publish_at_sync = false; }
  void close() override;
  std::filesystem::path abandon() override;

 private:
  void evict() noexcept override;

  void load();
  BackendOptions backend_options(Format format);
  Driver& driver(Format format) const;
  void adopt(std::unique_ptr<Backend> backend);

  void check_usable() const;
  void check_writable() const;
  void checking(const std::function<void()>& check) const;
  void changing(const std::function<void()>& change);

  void outdate_readers() const;
  void renew_view();
  void wake();
  std::optional<Descriptor> close_backend();
  void continue_in_copy();
  void bring_up_to_date();
  void check_parts(proto::VariableId variable, const Slabs& slabs) const;
  void store(const Descriptor& file);
  void start_journal(const Descriptor& file);
  void end_journal(const Descriptor& file);
  void check_header();
  void rename_at_sync();
  bool make_whole(Descriptor& file);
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
  std::optional<Descriptor>
      descriptor_;                // while the backend is open; empty on an aggregator without the file
  std::optional<Error> failure_;  // of a change: the file may lack data, and is never published
  bool unsynced_ = false;
  bool confirmed_ = false;  // this very file was synced, or was there before
  bool flush_failed_ = false;
  bool outdated_ = false;  // of a reader: this server has changed the file since the backend was opened
  bool released_ = false;
};

}  // namespace millrace::server
