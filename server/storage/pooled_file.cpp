#include "server/storage/pooled_file.hpp"

#include <array>

#include "proto/base/errors.hpp"
#include "server/storage/backend/mpi_io.hpp"
#include "server/storage/backend/verified_backend.hpp"
#include "server/storage/files/recognition.hpp"

namespace millrace::server {
namespace {

WrittenRanges::Record record_of(const Target& target) {
  return {target.variable, target.record.value_or(0)};
}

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

// For the steps of giving up, where the failure that matters has been reported already. Returns whether it
// succeeded.
bool attempt(const std::function<void()>& step) noexcept {
  try {
    step();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

PooledFile::PooledFile(SharedStorageState& shared, const std::filesystem::path& path, Mode mode,
                       const proto::FileOptions& options)
    : shared_(shared),
      mode_(mode),
      options_(options),
      output_path_(shared.group, shared.written, shared.file_systems, path),
      schema_(options.format) {
  checking([&] { options_.hints = merge_hints(shared.settings.hints, options.hints); });
  if (shared.group.rank() == 0) {
    wanted_striping_ = wanted_striping(options, shared.settings);
  }
}

PooledFile::~PooledFile() {
  shared_.pool.remove(*this);
  shared_.readers.erase(this);
}

void PooledFile::create() {
  output_path_.create_partial(options_.clobber, wanted_striping_);
  try {
    shared_.pool.use(*this);
    descriptor_ = output_path_.open(mode_);
    start_journal(*descriptor_);
    adopt(driver(options_.format).create(backend_options(options_.format), schema_));
  } catch (const Error&) {
    output_path_.discard_partial();
    throw;
  }
  unsynced_ = true;
}

void PooledFile::open() {
  output_path_.take_existing(mode_);
  options_.publish_at_sync = true;  // it has its name, and a working copy gets it back at once
  shared_.pool.use(*this);
  try {
    load();
  } catch (const Error& error) {
    // A file that another program has just extended looks truncated to a node that kept its old size.
    if (error.code() != ErrorCode::bad_file || !output_path_.renew()) {
      throw;
    }
    load();
  }
  if (mode_ == Mode::append) {
    confirmed_ = true;
    try {
      start_journal(*descriptor_);
      output_path_.sync_directory();
    } catch (const Error&) {
      attempt([&] { end_journal(*descriptor_); });
      throw;
    }
  }
}

void PooledFile::load() {
  descriptor_ = output_path_.open(mode_);
  std::uint64_t number = 0;
  shared_.group.together([&] {
    if (shared_.group.rank() == 0) {
      number = static_cast<std::uint64_t>(recognise_format(*descriptor_, output_path_.name()));
    }
  });
  shared_.group.maximum({&number, 1});
  const auto format = static_cast<Format>(number);
  adopt(driver(format).open(backend_options(format), schema_));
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
    return format == Format::netcdf4 ? *shared_.single_node_hdf5 : *shared_.single_node_classic;
  }
  return format == Format::netcdf4 ? *shared_.hdf5 : *shared_.classic;
}

void PooledFile::adopt(std::unique_ptr<Backend> backend) {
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
  if (failure_) {
    throw Error(*failure_);
  }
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

// A refusal, which leaves the file as it was.
void PooledFile::checking(const std::function<void()>& check) const {
  try {
    check();
  } catch (const Error& error) {
    throw proto::within("'" + output_path_.name() + "'", error);
  }
}

// A failure here is final. A second fsync, for one, would succeed without the data that the first one lost.
void PooledFile::changing(const std::function<void()>& change) {
  try {
    unsynced_ = true;
    outdate_readers();
    change();
  } catch (const Error& error) {
    failure_ = error;
    throw;
  }
}

void PooledFile::outdate_readers() const {
  for (PooledFile* reader : shared_.readers) {
    reader->outdated_ =
        reader->outdated_ || (mode_ == Mode::append && reader->output_path_.is_same_file(output_path_));
  }
}

// Neither HDF5's cache nor the node's may keep what the file held before. A classic file stays open: a move
// may have replaced it, and a network file system then refuses to open it again.
void PooledFile::renew_view() {
  const bool reopening = schema_.format() == Format::netcdf4;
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

void PooledFile::wake() {
  shared_.pool.use(*this);
  if (descriptor_) {
    if (outdated_) {
      renew_view();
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

// Returns our own descriptor, if the backend was open. What it wrote can still be flushed through that.
std::optional<Descriptor> PooledFile::close_backend() {
  shared_.pool.remove(*this);
  std::optional<Descriptor> file = std::exchange(descriptor_, std::nullopt);
  if (file) {
    outdate_readers();
    backend_->close();
  }
  return file;
}

void PooledFile::evict() noexcept {
  try {
    // A reader on another node may need the metadata that closing writes.
    if (const auto file = close_backend(); file && unsynced_ && output_path_.caching() == Caching::separate) {
      store(*file);
    }
  } catch (const Error& error) {
    failure_ = failure_.value_or(error);
  }
}

// A move that ends half way would ruin what was confirmed. NAME.partial gets its journal while it is empty,
// so that recover never takes half a copy for a file.
void PooledFile::continue_in_copy() {
  const Striping striping = find_striping(*descriptor_).striping;
  store(*close_backend());
  Journal of_copy = journal_;
  of_copy.stop();
  output_path_.continue_in_copy(striping, [&](const std::filesystem::path& path, const Descriptor& copy) {
    if (output_path_.published()) {
      of_copy.start(path, copy, false);
    }
  });
  journal_ = std::move(of_copy);
  confirmed_ = false;
  output_path_.roll_back_original();
  wake();
}

void PooledFile::bring_up_to_date() {
  wake();
  if (confirmed_ && backend_->must_move_data()) {
    continue_in_copy();
  }
  backend_->define();
  values_->note_defined();
}

void PooledFile::define(const proto::Definition& definition) {
  check_writable();
  checking([&] { schema_.apply(definition); });
  unsynced_ = true;
  if (const auto variable = refilled_by(definition); variable && !schema_[*variable].written) {
    values_->reset(*variable);
  }
}

void PooledFile::prepare_write(std::span<const Target> targets) {
  check_writable();
  checking([&] {
    for (const Target& target : targets) {
      schema_.check_decomposed(target.variable, target.record, target.shape);
    }
  });
  changing([&] {
    for (const Target& target : targets) {
      schema_.note_write(target.variable, target.record, target.shape);
    }
    bring_up_to_date();
    for (const Target& target : targets) {
      values_->expect(record_of(target));
    }
  });
}

void PooledFile::write(std::span<const proto::VariableId> variables, std::span<const Extent> mine) {
  check_writable();
  changing([&] {
    wake();
    values_->write(variables, mine);
  });
}

void PooledFile::complete(const Target& target) {
  check_writable();
  values_->complete(record_of(target));
}

void PooledFile::prepare_read(const Target& target) {
  check_usable();
  checking([&] { schema_.check_read(target.variable, target.record, target.shape); });
  if (!unsynced_) {
    wake();
    return;
  }
  changing([&] {
    bring_up_to_date();
    values_->prepare_read(record_of(target));
  });
}

void PooledFile::read(std::span<const proto::VariableId> variables, std::span<const Extent> mine) {
  check_usable();
  wake();
  backend_->read(variables, mine);
}

void PooledFile::read_ahead(const Extent& extent) {
  if (descriptor_) {
    backend_->read_ahead(extent);
  }
}

// The bounds have been checked everywhere, and the parts lie within them.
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
  checking([&] {
    check_parts(variable, slabs);
    schema_.note_put(variable, slabs.bounds);
  });
  if (proto::element_count(slabs.bounds.count) > 0) {
    changing([&] {
      bring_up_to_date();
      values_->put(variable, slabs);
    });
  }
}

std::vector<std::string> PooledFile::get_slabs(proto::VariableId variable, const Slabs& slabs) {
  check_usable();
  checking([&] {
    schema_.check_slab(variable, slabs.bounds, false);
    check_parts(variable, slabs);
  });
  if (proto::element_count(slabs.bounds.count) == 0) {
    return {};
  }
  if (unsynced_) {
    changing([&] {
      bring_up_to_date();
      values_->prepare_get(variable, slabs);
    });
  }
  wake();
  return backend_->get(variable, slabs);
}

// Afterwards no node has bytes of the file that the others lack, or that are out of date.
void PooledFile::store(const Descriptor& file) {
  const bool failed_before = std::exchange(flush_failed_, true);
  shared_.group.together([&] {
    if (file) {
      file.sync(output_path_.name());
    }
  });
  flush_failed_ = failed_before;
  journal_.note_flushed();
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

void PooledFile::check_header() {
  if (!confirmed_ || !descriptor_) {
    return;
  }
  try {
    shared_.group.on_first([&] { journal_.check_header(*descriptor_); });
  } catch (const Error& error) {
    failure_ = error;
    throw;
  }
}

// The file is whole and flushed while it has no journal.
void PooledFile::rename_at_sync() {
  const Descriptor file = close_backend().value_or(Descriptor());
  store(file);
  end_journal(file);
  options_.publish_at_sync ? output_path_.publish() : output_path_.replace_partial();
  confirmed_ = true;
  start_journal(file);
  wake();
}

void PooledFile::sync() {
  check_usable();
  if (mode_ == Mode::read) {
    return;
  }
  check_header();
  const Descriptor evicted;
  if (!unsynced_) {
    try {
      output_path_.check_in_place(descriptor_ ? *descriptor_ : evicted, false);
    } catch (const Error& error) {
      failure_ = error;
      throw;
    }
    return;
  }
  changing([&] {
    bring_up_to_date();
    values_->fill_all();
    if (output_path_.is_moving() || (options_.publish_at_sync && !output_path_.published())) {
      backend_->flush();
      rename_at_sync();
    } else {
      journal_.begin_sync();
      backend_->flush();
      store(*descriptor_);
      output_path_.check_in_place(*descriptor_, false);
      shared_.group.on_first([&] { journal_.confirm(*descriptor_); });
      confirmed_ = true;
    }
    values_->note_flushed_to_peers();
    output_path_.sync_directory();
  });
  unsynced_ = false;
}

void PooledFile::close() {
  try {
    check_usable();
    check_header();
    const bool storing = unsynced_ || !output_path_.published();
    if (storing) {
      bring_up_to_date();
      values_->fill_all();
    }
    const Descriptor file = close_backend().value_or(Descriptor());
    if (storing) {
      store(file);
      output_path_.note_directory_changed();  // a journal that came back after a crash would undo the close
    }
    if (mode_ == Mode::append) {
      output_path_.check_in_place(file, output_path_.published());
      end_journal(file);
    }
    if (!output_path_.published()) {
      output_path_.publish();
    }
    output_path_.sync_directory();
  } catch (const Error& error) {
    failure_ = error;
    abandon();
    throw;
  }
  release();
}

// Returns whether the file is now valid, filled and flushed. `file` gets its descriptor, if it was open.
bool PooledFile::make_whole(Descriptor& file) {
  bool whole = true;
  if (unsynced_) {
    if (!failure_) {
      attempt([&] { bring_up_to_date(); });
    }
    whole = attempt([&] {
      wake();
      values_->fill_all();
      backend_->flush();
    });
  }
  const bool closed = attempt([&] {
    const bool storing = descriptor_ && unsynced_;
    file = close_backend().value_or(Descriptor());
    if (storing) {
      store(file);
    }
  });
  return whole && closed && !flush_failed_;
}

std::filesystem::path PooledFile::abandon() {
  if (released_) {
    return output_path_.path();
  }
  Descriptor file;
  const bool whole = make_whole(file);
  if (mode_ == Mode::append) {
    attempt([&] {
      if (whole) {
        end_journal(file);
        output_path_.replace_partial();
      } else {
        output_path_.roll_back();
      }
      output_path_.note_directory_changed();
      output_path_.sync_directory();
    });
  }
  release();
  return output_path_.path();
}

void PooledFile::release() {
  released_ = true;
  output_path_.release();
}

}  // namespace millrace::server
