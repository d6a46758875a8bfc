#include "server/storage/crash_safe_file.hpp"

#include <array>
#include <functional>

#include "proto/base/errors.hpp"
#include "server/storage/backend/mpi_io.hpp"
#include "server/storage/backend/verified_backend.hpp"
#include "server/storage/files/recognition.hpp"
#include "server/storage/storage.hpp"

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

CrashSafeFile::CrashSafeFile(Storage& storage, const std::filesystem::path& path, Mode mode,
                             const proto::FileOptions& options)
    : storage_(storage),
      group_(storage.group_),
      mode_(mode),
      options_(options),
      output_path_(group_, storage.written_paths_, storage.file_systems_, path),
      schema_(options.format) {
  run_check([&] { options_.hints = merge_hints(storage.settings_.hints, options.hints); });
  if (group_.rank() == 0) {
    wanted_striping_ = wanted_striping(options, storage.settings_);
  }
}

CrashSafeFile::~CrashSafeFile() {
  storage_.pool_.remove(*this);
  storage_.readers_.erase(this);
}

void CrashSafeFile::create() {
  output_path_.create_partial(options_, wanted_striping_);
  try {
    storage_.pool_.use(*this);
    descriptor_ = output_path_.open(mode_);
    start_journal(descriptor_);
    make_backend(backend_options(options_.format));
  } catch (const Error&) {
    journal_.stop();
    output_path_.discard_partial();
    throw;
  }
  unsynced_ = true;
}

void CrashSafeFile::open() {
  output_path_.take_existing(mode_);
  // The file has its final name already, so a working copy must take that name at the next sync.
  options_.publish_at_sync = true;
  storage_.pool_.use(*this);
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
      start_journal(descriptor_);
      output_path_.sync_directory();
    } catch (const Error&) {
      try_step([&] { end_journal(descriptor_); });
      throw;
    }
  }
}

void CrashSafeFile::load() {
  std::string header = mode_ == Mode::read ? output_path_.header_for_reading(descriptor_) : "";
  const std::optional<proto::FileVersion> version = proto::version_of(descriptor_.number());
  std::uint64_t format = 0;
  group_.on_first(
      [&] { format = static_cast<std::uint64_t>(recognise_format(descriptor_, output_path_.name())); });
  BackendOptions options = backend_options(static_cast<Format>(group_.largest(format)));
  options.exists = true;
  options.confirmed_header = std::move(header);
  make_backend(options);
  loaded_version_ = version;
}

void CrashSafeFile::reload() {
  check_usable();
  ensure_open();
  if (output_path_.caching() != Caching::shared && descriptor_) {
    drop_cache(descriptor_);
  }
  proto::Schema known = schema_;
  const std::optional<proto::FileVersion> known_version = loaded_version_;
  std::unique_ptr<FormatBackend> former = std::move(backend_);
  try {
    load();
    if (!extends(schema_, known)) {
      backend_->close();
      proto::fail(ErrorCode::bad_file, "the definitions of '", output_path_.name(),
                  "' were changed, and not only added to; open it again");
    }
  } catch (const Error&) {
    schema_ = std::move(known);
    loaded_version_ = known_version;
    backend_ = std::move(former);
    throw;
  }
  former->close();
}

bool CrashSafeFile::has_lost_name() {
  check_usable();
  ensure_open();
  return output_path_.has_lost_name(descriptor_);
}

BackendOptions CrashSafeFile::backend_options(Format format) {
  const Striping found =
      group_.rank() == 0 ? striping_to_follow(find_striping(descriptor_), wanted_striping_) : Striping();
  std::array<std::uint64_t, 2> stripes{found.size, found.count};
  group_.maximum(stripes);
  const bool by_target = group_.size() > 1 && stripes[1] > 1;
  return {.path = descriptor_.link(),
          .name = output_path_.name(),
          .format = format,
          .writable = mode_ == Mode::append,
          .caching = output_path_.caching(),
          .stripe_size = stripes[0],
          .targets = by_target && mode_ == Mode::append ? static_cast<std::uint32_t>(stripes[1]) : 0,
          .header_reserve = options_.header_reserve,
          .scratch_bytes = storage_.scratch_bytes_,
          .hints = options_.hints,
          .journal = &journal_,
          .unflushed = &unflushed_,
          .cannot_shut_down = &storage_.cannot_shut_down_};
}

void CrashSafeFile::make_backend(const BackendOptions& options) {
  backend_ = storage_.driver(options.format, options.caching)(options, schema_);
  backend_open_ = true;
  if (mode_ == Mode::read) {
    storage_.readers_.insert(this);
    return;
  }
  if (storage_.settings_.verify) {
    backend_ = verified(std::move(backend_), group_, schema_, output_path_.name(), storage_.scratch_bytes_);
  }
  written_.note_all_stored();
}

void CrashSafeFile::check_usable() const {
  failure_.rethrow();
  if (released_) {
    proto::fail(ErrorCode::invalid, "'", output_path_.name(), "' is closed");
  }
}

void CrashSafeFile::check_writable() const {
  check_usable();
  if (mode_ == Mode::read) {
    proto::fail(ErrorCode::denied, "'", output_path_.name(), "' is open for reading only");
  }
}

// Adds the file's name to the error of `check`. Such an error leaves the file unchanged and usable.
void CrashSafeFile::run_check(const std::function<void()>& check) const {
  try {
    check();
  } catch (const Error& error) {
    throw proto::within("'" + output_path_.name() + "'", error);
  }
}

// After a failure of `change`, every later call fails too. Trying again is not safe: a second fsync, for
// example, would succeed without the data that the first one lost.
void CrashSafeFile::run_change(const std::function<void()>& change) {
  unsynced_ = true;
  outdate_readers();
  failure_.watch(change);
  journal_.stamp();
}

// Runs a step of cleaning up, and returns whether it succeeded. Its error is dropped, because the failure
// that caused the clean-up is the one to report.
bool CrashSafeFile::try_step(const std::function<void()>& step) noexcept {
  try {
    step();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

void CrashSafeFile::outdate_readers() const {
  for (CrashSafeFile* reader : storage_.readers_) {
    reader->outdated_ = reader->outdated_ || (mode_ == Mode::append && reader->number() == number());
  }
}

// Drops the file's old contents from HDF5's cache and from the node's. A classic file stays open: a working
// copy may have replaced it, and a network file system then refuses to open it again.
void CrashSafeFile::refresh_caches() {
  const bool reopening = is_netcdf4(schema_.format());
  if (reopening) {
    backend_->close();
  }
  if (output_path_.caching() == Caching::separate) {
    drop_cache(descriptor_);
  }
  if (reopening) {
    backend_->reopen(descriptor_.link());
  }
}

void CrashSafeFile::ensure_open() {
  storage_.pool_.use(*this);
  if (backend_open_) {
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
    backend_open_ = true;
  } catch (const Error&) {
    storage_.pool_.remove(*this);
    throw;
  }
}

// Returns descriptor_. What the backend wrote can still be flushed through it.
Descriptor CrashSafeFile::close_backend(void (FormatBackend::*how)()) {
  storage_.pool_.remove(*this);
  Descriptor file = std::exchange(descriptor_, {});
  if (backend_open_) {
    backend_open_ = false;
    outdate_readers();
    std::invoke(how, *backend_);
  }
  return file;
}

void CrashSafeFile::evict() noexcept {
  try {
    const bool storing = backend_open_ && unsynced_;
    const Descriptor file = close_backend(&FormatBackend::suspend);
    // A reader on another node may need the metadata that closing writes.
    if (storing && output_path_.caching() == Caching::separate) {
      flush_to_storage(file);
    }
    journal_.stamp();
  } catch (const Error& error) {
    failure_.keep(error);
  }
}

// Data is moved in a copy of the file, because a move that stops half way would destroy confirmed data.
// NAME.partial gets its journal while it is still empty, so that recovery never takes half a copy for a file.
void CrashSafeFile::continue_in_copy() {
  output_path_.check_movable(descriptor_);
  check_undisturbed();
  const Striping striping = find_striping(descriptor_).striping;
  flush_to_storage(close_backend(&FormatBackend::suspend));
  Journal of_copy = journal_;
  of_copy.stop();
  output_path_.continue_in_copy(striping, [&](const std::filesystem::path& path, const Descriptor& copy) {
    if (output_path_.published()) {
      of_copy.start(path, copy, false);
    }
  });
  Journal of_original = std::exchange(journal_, std::move(of_copy));
  confirmed_ = false;
  group_.on_first([&] { of_original.leave({}); });
  output_path_.roll_back_original();
  ensure_open();
}

void CrashSafeFile::apply_definitions() {
  ensure_open();
  journal_.note_size(descriptor_);
  if (confirmed_ && backend_->must_move_data()) {
    continue_in_copy();
  }
  backend_->define();
  written_.note_defined();
}

void CrashSafeFile::define(const proto::Definition& definition) {
  check_writable();
  run_check([&] { schema_.apply(definition); });
  unsynced_ = true;
  if (const auto variable = refilled_by(definition); variable && !schema_[*variable].written) {
    written_.forget(*variable);
  }
}

}  // namespace millrace::server
