// The life of one file, from creating or opening it to publishing or abandoning it.
#pragma once

#include <memory>
#include <optional>

#include "server/storage/backend.hpp"
#include "server/storage/contents.hpp"
#include "server/storage/pool.hpp"
#include "server/storage/site.hpp"
#include "server/storage/storage.hpp"

namespace millrace::server {

// What the files of one aggregator share.
struct Commons {
  const Team& team;
  StorageSettings settings;
  std::uint64_t scratch_bytes;
  std::unique_ptr<Driver> classic;
  std::unique_ptr<Driver> hdf5;
  Pool pool;
  WrittenPaths written;
  bool verifies = false;
};

class PooledFile final : public StoredFile, Pool::Member {
 public:
  // One call of create() or open() follows.
  PooledFile(Commons& commons, const std::filesystem::path& path, Mode mode,
             const proto::FileOptions& options);
  ~PooledFile() override { commons_.pool.remove(*this); }
  void create();
  void open();

  const proto::Schema& schema() const override { return schema_; }
  const std::filesystem::path& location() const override { return site_.path(); }
  void define(const proto::Definition& definition) override;
  void prepare_write(std::span<const Target> targets) override;
  Layout layout(proto::VariableId variable) const override { return backend_->layout(variable); }
  void write(std::span<const proto::VariableId> variables, std::span<const Extent> mine) override;
  void complete(const Target& target) override;
  void prepare_read(const Target& target) override;
  void read(std::span<const proto::VariableId> variables, std::span<const Extent> mine) override;
  void read_ahead(const Extent& extent) override;
  void put(proto::VariableId variable, const proto::Slab& slab, std::string_view values) override;
  std::string get(proto::VariableId variable, const proto::Slab& slab) override;
  void sync() override;
  void withhold() override { options_.publish_at_sync = false; }
  void close() override;
  std::filesystem::path abandon() override;

 private:
  void evict() noexcept override;

  Striping wanted_striping() const;
  BackendOptions backend_options(Format format) const;
  Driver& driver(Format format) const;
  void adopt(std::unique_ptr<Backend> backend);

  void check_usable() const;
  void check_writable() const;
  void checking(const std::function<void()>& check) const;
  void changing(const std::function<void()>& change);

  void wake();
  Descriptor close_backend();
  void bring_up_to_date();
  void store(const Descriptor& file) const;
  void publish();
  void release();

  Commons& commons_;
  Mode mode_;
  proto::FileOptions options_;
  Site site_;
  proto::Schema schema_;
  std::unique_ptr<Backend> backend_;
  std::optional<Contents> contents_;
  Descriptor descriptor_;         // open exactly while the backend is
  std::optional<Error> failure_;  // of a change: the file may lack data, and is never published
  bool unsynced_ = false;
  bool released_ = false;
};

}  // namespace millrace::server
