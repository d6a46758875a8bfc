// One file, from creating or opening it to publishing or abandoning it. It orders the writes, fill values,
// journal entries, flushes and renames so that what was confirmed survives any crash.
#pragma once

#include <memory>
#include <optional>

#include "proto/base/first_failure.hpp"
#include "proto/model/file_options.hpp"
#include "proto/model/region.hpp"
#include "proto/resident/page_cache.hpp"
#include "server/storage/backend/backend.hpp"
#include "server/storage/output_path.hpp"
#include "server/storage/pool.hpp"

namespace millrace::server {

class Storage;

// What a decomposed write or read covers: `slab`, or else one record. `shape` is the decomposition's.
struct Target {
  proto::VariableId variable{};
  std::optional<std::uint64_t> record;
  proto::Shape shape;
  std::optional<proto::Slab> slab;

  proto::Region region(const proto::Schema& schema) const;
};

// Every call but the const ones is collective, with the same arguments
// everywhere except for the data, and either succeeds everywhere or throws the same Error, naming the file,
// everywhere. If the pool has closed the file, a call opens it again. Each file ends with close() or
// abandon(); the destructor never enters a collective.
class CrashSafeFile final : Pool::Member {
 public:
  // For Storage. One call of create() or open() follows.
  CrashSafeFile(Storage& storage, const std::filesystem::path& path, Mode mode,
                const proto::FileOptions& options);
  ~CrashSafeFile();
  void create();
  void open();

  const proto::Schema& schema() const { return schema_; }
  FileNumber number() const { return output_path_.number(); }  // the same under all names, and everywhere
  Caching caching() const { return output_path_.caching(); }
  const Descriptor& descriptor() const { return descriptor_; }  // empty while the pool has closed the file

  // The definition is written to the file at the next access to values, sync or close.
  void define(const proto::Definition& definition);

  // Checks the targets and makes room for them. No two have hulls that overlap. A write of several rounds is
  // prepared again for each batch.
  void prepare_write(std::span<const Target> targets);
  Layout layout(proto::VariableId variable) const { return backend_->layout(variable); }
  void write(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine);

  // Notes that every element of the target has been written. A target that was partly written and never
  // completed is overwritten with fill values.
  void complete(const Target& target);

  // Checks the target, and fills it first if it was never written.
  void prepare_read(const Target& target);
  void read(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine);

  // The values come from, and go to, aggregator 0 alone. A get returns those of each part.
  void put_slabs(proto::VariableId variable, Slabs slabs);
  std::vector<std::string> get_slabs(proto::VariableId variable, const Slabs& slabs);

  // For a reader: takes up what is stored now. Throws, and stays as it was, if the file no longer has the
  // definitions that the reader knows.
  void reload();

  // For a reader: the file as it was before it was opened or reloaded, on this aggregator's node.
  const std::optional<proto::FileVersion>& loaded_version() const { return loaded_version_; }

  // For a reader: whether the file has been removed, or replaced by another.
  bool has_lost_name();

  // On return the file is valid, filled and on storage.
  void sync();

  // From now on, no sync gives the file its name. Not collective.
  void withhold() { options_.publish_at_sync = false; }

  // Syncs, and gives a new file its name. The file is released even when this throws.
  void close();

  // Leaves the file unpublished and as valid as possible, and returns its path. Never throws.
  std::filesystem::path abandon();

 private:
  using By = UnflushedWrites::By;

  // In crash_safe_file.cpp: opening, the pool, and definitions.
  void load();
  BackendOptions backend_options(Format format);
  void make_backend(const BackendOptions& options);
  void check_usable() const;
  void check_writable() const;
  void run_check(const std::function<void()>& check) const;
  void run_change(const std::function<void()>& change);
  static bool try_step(const std::function<void()>& step) noexcept;
  void outdate_readers() const;
  void refresh_caches();
  void ensure_open();
  Descriptor close_backend(void (FormatBackend::*how)() = &FormatBackend::close);
  void evict() noexcept override;
  void continue_in_copy();
  void apply_definitions();

  // In crash_safe_file_values.cpp: writes, reads and fill values.
  void expect(proto::VariableId variable, const proto::Region& region);
  void check_parts(proto::VariableId variable, const Slabs& slabs) const;
  proto::Range reach_of(proto::VariableId variable, const Slabs& slabs) const;
  void flush_to_peers();
  void flush_before_use(proto::VariableId variable, proto::Range elements, By user);
  std::vector<Gap> gaps_in(proto::VariableId variable, proto::Range elements) const;
  void fill(std::span<const Gap> gaps);
  void fill_all();

  // In crash_safe_file_sync.cpp: syncing, closing and abandoning.
  void flush_to_storage(const Descriptor& file);
  void start_journal(const Descriptor& file);
  void end_journal(const Descriptor& file);
  void check_undisturbed();
  bool is_disturbed();
  void rename_at_sync();
  bool try_to_finish(Descriptor& file);
  void release();

  Storage& storage_;
  const AggregatorGroup& group_;
  Mode mode_;
  proto::FileOptions options_;
  Striping wanted_striping_;  // on aggregator 0
  OutputPath output_path_;
  Journal journal_{output_path_.name()};
  proto::Schema schema_;
  WrittenRanges written_{schema_};
  UnflushedWrites unflushed_;
  std::unique_ptr<FormatBackend> backend_;
  Descriptor
      descriptor_;  // empty unless the backend is open, and on an aggregator that does not open the file
  std::optional<proto::FileVersion> loaded_version_;
  proto::FirstFailure failure_;  // after a failed change the file may lack data, and is never published
  bool backend_open_ = false;
  bool unsynced_ = false;
  bool confirmed_ = false;  // this inode holds confirmed data: it was synced, or existed before
  bool flush_failed_ = false;
  bool outdated_ = false;  // for a reader: this server has changed the file since the backend was opened
  bool released_ = false;
};

}  // namespace millrace::server
