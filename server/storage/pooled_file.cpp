#include "server/storage/pooled_file.hpp"

#include <array>
#include <functional>

#include "proto/base/errors.hpp"
#include "server/storage/backend/mpi_io.hpp"
#include "server/storage/backend/verified_backend.hpp"
#include "server/storage/files/recognition.hpp"

namespace millrace::server {
namespace {

// The variable whose stored fill values the definition may put out of date.
std::optional<proto::VariableId> refilled_by(const proto::Definition& definition) {
  const auto owner_of = [](const proto::Owner& owner, std::string_view attribute) {
    const auto* variable = std::get_if<proto::VariableId>(&owner);
    return variable != nullptr && attribute == proto::fill_attribute ? std::optional(*variable)
                                                                     : std::nullopt;
  };
  if (const auto* change = std::get_if<proto::SetAttribute>(&definition)) {
    return owner_of(change->owner, change->attribute.name);
  }
  if (const auto* change = std::get_if<proto::RemoveAttribute>(&definition)) {
    return owner_of(change->owner, change->name);
  }
  const auto* change = std::get_if<proto::SetEncoding>(&definition);
  return change != nullptr ? std::optional(change->variable) : std::nullopt;
}

}  // namespace

PooledFile::PooledFile(SharedStorageState& shared, const std::filesystem::path& path, Mode mode,
                       const proto::FileOptions& options)
    : shared_(shared),
      mode_(mode),
      options_(options),
      output_path_(shared.group, shared.written, shared.file_systems, path),
      schema_(options.format) {
  run_check([&] { options_.hints = merge_hints(shared.settings.hints, options.hints); });
  if (shared.group.rank() == 0) {
    wanted_striping_ = wanted_striping(options, shared.settings);
  }
}

PooledFile::~PooledFile() {
  shared_.pool.remove(*this);
  shared_.readers.erase(this);
}

void PooledFile::create() {
  output_path_.create_partial(options_, wanted_striping_);
  try {
    shared_.pool.use(*this);
    descriptor_ = output_path_.open(mode_);
    start_journal(*descriptor_);
    set_backend(driver(options_.format).create(backend_options(options_.format), schema_));
  } catch (const Error&) {
    journal_.stop();
    output_path_.discard_partial();
    throw;
  }
  unsynced_ = true;
}

void PooledFile::open() {
  output_path_.take_existing(mode_);
  // The file has its final name already, so a working copy must take that name at the next sync.
  options_.publish_at_sync = true;
  shared_.pool.use(*this);
  try {
    descriptor_ = output_path_.open(mode_);
    load();
  } catch (const Error& error) {
    // A file that another program has just extended looks truncated to a node that kept its old size.
    if (error.code() != ErrorCode::bad_file) {
      throw;
    }
    const bool may_have_been_stale = output_path_.renew();
    if (!may_have_been_stale) {
      throw;
    }
    descriptor_ = output_path_.open(mode_);
    load();
  }
  if (mode_ == Mode::append) {
    confirmed_ = true;
    try {
      start_journal(*descriptor_);
      output_path_.sync_directory();
    } catch (const Error&) {
      try_step([&] { end_journal(*descriptor_); });
      throw;
    }
  }
}

void PooledFile::load() {
  std::string header = mode_ == Mode::read ? output_path_.header_for_reading(*descriptor_) : "";
  std::uint64_t number = 0;
  shared_.group.on_first(
      [&] { number = static_cast<std::uint64_t>(recognise_format(*descriptor_, output_path_.name())); });
  shared_.group.maximum({&number, 1});
  const auto format = static_cast<Format>(number);
  BackendOptions options = backend_options(format);
  options.confirmed_header = std::move(header);
  set_backend(driver(format).open(options, schema_));
}

void PooledFile::reload() {
  check_usable();
  ensure_open();
  if (output_path_.caching() != Caching::shared && *descriptor_) {
    drop_cache(*descriptor_);
  }
  proto::Schema known = schema_;
  std::unique_ptr<Backend> former = std::move(backend_);
  try {
    load();
    if (!extends(schema_, known)) {
      backend_->close();
      proto::fail(ErrorCode::bad_file, "the definitions of '", output_path_.name(),
                  "' were changed, and not only added to; open it again");
    }
  } catch (const Error&) {
    schema_ = std::move(known);
    backend_ = std::move(former);
    throw;
  }
  former->close();
}

bool PooledFile::has_lost_name() {
  check_usable();
  ensure_open();
  return output_path_.has_lost_name(*descriptor_);
}

BackendOptions PooledFile::backend_options(Format format) {
  const Striping found = shared_.group.rank() == 0
                             ? striping_to_follow(find_striping(*descriptor_), wanted_striping_)
                             : Striping();
  std::array<std::uint64_t, 2> stripes{found.size, found.count};
  shared_.group.maximum(stripes);
  const bool by_target = shared_.group.size() > 1 && stripes[1] > 1;
  return {.path = descriptor_->link(),
          .name = output_path_.name(),
          .format = format,
          .writable = mode_ == Mode::append,
          .caching = output_path_.caching(),
          .stripe_size = stripes[0],
          .targets = by_target && mode_ == Mode::append ? static_cast<std::uint32_t>(stripes[1]) : 0,
          .header_reserve = options_.header_reserve,
          .scratch_bytes = shared_.scratch_bytes,
          .hints = options_.hints,
          .journal = &journal_};
}

Driver& PooledFile::driver(Format format) const {
  if (output_path_.caching() == Caching::unsafe) {
    return is_netcdf4(format) ? *shared_.single_node_hdf5 : *shared_.single_node_classic;
  }
  return is_netcdf4(format) ? *shared_.hdf5 : *shared_.classic;
}

void PooledFile::set_backend(std::unique_ptr<Backend> backend) {
  backend_ = std::move(backend);
  if (mode_ == Mode::read) {
    shared_.readers.insert(this);
    return;
  }
  if (shared_.settings.verify) {
    backend_ =
        verified(std::move(backend_), shared_.group, schema_, output_path_.name(), shared_.scratch_bytes);
  }
  values_.emplace(shared_.group, *backend_, schema_, shared_.scratch_bytes);
}

void PooledFile::check_usable() const {
  failure_.rethrow();
  if (released_) {
    proto::fail(ErrorCode::invalid, "'", output_path_.name(), "' is closed");
  }
}

void PooledFile::check_writable() const {
  check_usable();
  if (mode_ == Mode::read) {
    proto::fail(ErrorCode::denied, "'", output_path_.name(), "' is open for reading only");
  }
}

// Adds the file's name to the error of `check`. Such an error leaves the file unchanged and usable.
void PooledFile::run_check(const std::function<void()>& check) const {
  try {
    check();
  } catch (const Error& error) {
    throw proto::within("'" + output_path_.name() + "'", error);
  }
}

// After a failure of `change`, every later call fails too. Trying again is not safe: a second fsync, for
// example, would succeed without the data that the first one lost.
void PooledFile::run_change(const std::function<void()>& change) {
  unsynced_ = true;
  outdate_readers();
  failure_.watch(change);
  journal_.stamp();
}

// Runs a step of cleaning up, and returns whether it succeeded. Its error is dropped, because the failure
// that caused the clean-up is the one to report.
bool PooledFile::try_step(const std::function<void()>& step) noexcept {
  try {
    step();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

void PooledFile::outdate_readers() const {
  for (PooledFile* reader : shared_.readers) {
    reader->outdated_ = reader->outdated_ || (mode_ == Mode::append && reader->number() == number());
  }
}

// Drops the file's old contents from HDF5's cache and from the node's. A classic file stays open: a working
// copy may have replaced it, and a network file system then refuses to open it again.
void PooledFile::refresh_caches() {
  const bool reopening = is_netcdf4(schema_.format());
  if (reopening) {
    backend_->close();
  }
  if (output_path_.caching() == Caching::separate) {
    drop_cache(*descriptor_);
  }
  if (reopening) {
    backend_->reopen(descriptor_->link());
  }
}

void PooledFile::ensure_open() {
  shared_.pool.use(*this);
  if (descriptor_) {
    if (outdated_) {
      refresh_caches();
      outdated_ = false;
    }
    return;
  }
  try {
    Descriptor file = output_path_.open(mode_);
    backend_->reopen(file.link());
    descriptor_ = std::move(file);
  } catch (const Error&) {
    shared_.pool.remove(*this);
    throw;
  }
}

// Returns descriptor_, if the backend was open. What the backend wrote can still be flushed through it.
std::optional<Descriptor> PooledFile::close_backend(void (Backend::*how)()) {
  shared_.pool.remove(*this);
  std::optional<Descriptor> file = std::exchange(descriptor_, std::nullopt);
  if (file) {
    outdate_readers();
    std::invoke(how, *backend_);
  }
  return file;
}

void PooledFile::evict() noexcept {
  try {
    const auto file = close_backend(&Backend::suspend);
    // A reader on another node may need the metadata that closing writes.
    if (file && unsynced_ && output_path_.caching() == Caching::separate) {
      flush_to_storage(*file);
    }
    journal_.stamp();
  } catch (const Error& error) {
    failure_.keep(error);
  }
}

// Data is moved in a copy of the file, because a move that stops half way would destroy confirmed data.
// NAME.partial gets its journal while it is still empty, so that recovery never takes half a copy for a file.
void PooledFile::continue_in_copy() {
  output_path_.check_movable(*descriptor_);
  check_undisturbed();
  const Striping striping = find_striping(*descriptor_).striping;
  flush_to_storage(*close_backend(&Backend::suspend));
  Journal of_copy = journal_;
  of_copy.stop();
  output_path_.continue_in_copy(striping, [&](const std::filesystem::path& path, const Descriptor& copy) {
    if (output_path_.published()) {
      of_copy.start(path, copy, false);
    }
  });
  Journal of_original = std::exchange(journal_, std::move(of_copy));
  confirmed_ = false;
  shared_.group.on_first([&] { of_original.leave({}); });
  output_path_.roll_back_original();
  ensure_open();
}

void PooledFile::apply_definitions() {
  ensure_open();
  journal_.note_size(*descriptor_);
  if (confirmed_ && backend_->must_move_data()) {
    continue_in_copy();
  }
  backend_->define();
  values_->note_defined();
}

void PooledFile::define(const proto::Definition& definition) {
  check_writable();
  run_check([&] { schema_.apply(definition); });
  unsynced_ = true;
  if (const auto variable = refilled_by(definition); variable && !schema_[*variable].written) {
    values_->reset(*variable);
  }
}

void PooledFile::prepare_write(std::span<const Target> targets) {
  check_writable();
  run_check([&] {
    for (const Target& target : targets) {
      target.slab ? schema_.check_region(target.variable, *target.slab, target.shape, true)
                  : schema_.check_decomposed(target.variable, target.record, target.shape);
    }
  });
  run_change([&] {
    for (const Target& target : targets) {
      target.slab ? schema_.note_put(target.variable, *target.slab)
                  : schema_.note_write(target.variable, target.record, target.shape);
    }
    apply_definitions();
    std::vector<FilledValues::Part> parts;
    for (const Target& target : targets) {
      parts.push_back({.variable = target.variable, .region = target.region(schema_)});
    }
    values_->expect(parts);
  });
}

void PooledFile::write(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine) {
  check_writable();
  run_change([&] {
    ensure_open();
    values_->write(variables, mine);
  });
}

void PooledFile::complete(const Target& target) {
  check_writable();
  values_->complete(target.variable, target.region(schema_).hull());
}

void PooledFile::prepare_read(const Target& target) {
  check_usable();
  run_check([&] {
    target.slab ? schema_.check_region(target.variable, *target.slab, target.shape, false)
                : schema_.check_read(target.variable, target.record, target.shape);
  });
  if (!unsynced_) {
    ensure_open();
    return;
  }
  run_change([&] {
    apply_definitions();
    values_->prepare_read(target.variable, target.region(schema_).hull());
  });
}

void PooledFile::read(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine) {
  check_usable();
  ensure_open();
  backend_->read(variables, mine);
}

void PooledFile::advise_of_read(const ValueRun& value_run) {
  if (descriptor_) {
    backend_->advise_of_read(value_run);
  }
}

// Every aggregator has checked the bounds, and the parts lie within them. Only aggregator 0 knows the parts.
void PooledFile::check_parts(proto::VariableId variable, const Slabs& slabs) const {
  if (slabs.merged) {
    shared_.group.together([&] {
      for (const Slabs::Part& part : slabs.parts) {
        schema_.check_slab(variable, part.slab, true);
      }
    });
  }
}

void PooledFile::put_slabs(proto::VariableId variable, const Slabs& slabs) {
  check_writable();
  run_check([&] {
    check_parts(variable, slabs);
    schema_.note_put(variable, slabs.bounds);
  });
  if (proto::element_count(slabs.bounds.count) > 0) {
    run_change([&] {
      apply_definitions();
      values_->put(variable, slabs);
    });
  }
}

std::vector<std::string> PooledFile::get_slabs(proto::VariableId variable, const Slabs& slabs) {
  check_usable();
  run_check([&] {
    schema_.check_slab(variable, slabs.bounds, false);
    check_parts(variable, slabs);
  });
  if (proto::element_count(slabs.bounds.count) == 0) {
    return {};
  }
  if (unsynced_) {
    run_change([&] {
      apply_definitions();
      values_->prepare_get(variable, slabs);
    });
  }
  ensure_open();
  return backend_->get(variable, slabs);
}

// Afterwards every node sees the same bytes: none has unflushed writes or an outdated cache of the file.
void PooledFile::flush_to_storage(const Descriptor& file) {
  const bool failed_before = std::exchange(flush_failed_, true);
  shared_.group.together([&] {
    if (file) {
      file.sync(output_path_.name());
    }
  });
  flush_failed_ = failed_before;
  if (output_path_.caching() == Caching::separate) {
    drop_cache(file);
  }
}

void PooledFile::start_journal(const Descriptor& file) {
  shared_.group.on_first([&] { journal_.start(output_path_.path(), file, confirmed_); });
  output_path_.note_directory_changed();
}

void PooledFile::end_journal(const Descriptor& file) {
  shared_.group.on_first([&] { journal_.remove(file); });
}

}  // namespace millrace::server
