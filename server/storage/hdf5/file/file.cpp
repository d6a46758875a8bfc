#include "server/storage/hdf5/file/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <tuple>

#include "proto/base/errors.hpp"
#include "server/storage/hdf5/metadata/definitions.hpp"
#include "server/system/timeline.hpp"

namespace millrace::server::hdf5 {
namespace {

constexpr std::uint64_t spare_bytes = 32U << 10;      // HDF5 allocates small metadata in whole blocks
constexpr std::uint64_t most_kept_bytes = 64U << 20;  // of all files that the pool has closed

}  // namespace

File::File(DriverState& library, BackendOptions options)
    : library_(library), options_(std::move(options)), reservation_(library.group, options_) {}

File::~File() {
  if (io_) {
    io_->discard_writes();
  }
  close_locally();
  keep({});
}

void File::keep(ClosedFile closed) {
  library_.kept_bytes = library_.kept_bytes - closed_.held.size() + closed.held.size();
  closed_ = std::move(closed);
}

std::optional<Error> File::try_together(const std::function<void()>& work, std::uint64_t* maximum) {
  std::optional<Error> mine;
  try {
    work();
  } catch (const Error& error) {
    mine = proto::within("'" + options_.name + "'", error);
  } catch (const std::exception& error) {
    mine.emplace(ErrorCode::storage, proto::concat("'", options_.name, "': ", proto::reason_of(error)));
  }
  const std::optional<std::string> lost_write = io_ ? io_->write_failure() : std::nullopt;
  if (lost_write) {
    mine.emplace(ErrorCode::storage, proto::concat("cannot write '", options_.name, "': ", *lost_write));
  }
  std::array<std::uint64_t, 6> outcome{mine ? 1U : 0U,
                                       lost_write ? 1U : 0U,
                                       has_metadata() ? allocator().allocated() : 0,
                                       maximum != nullptr ? *maximum : 0,
                                       io_ && io_->must_flush_values_first() ? 1U : 0U,
                                       has_metadata() && io_->needs_flush() ? 1U : 0U};
  group().maximum(outcome);
  const auto [any_failed, any_lost_write, allocated, largest, values_first, needs_flush] = outcome;
  values_first_ = values_first != 0;
  needs_flush_ = needs_flush != 0;
  size_ = allocated != 0 ? allocated : size_;
  if (maximum != nullptr) {
    *maximum = largest;
  }
  std::optional<Error> failure;
  if (any_failed != 0) {
    failure = group().agree(mine);
  }
  if (any_lost_write != 0) {
    failure_.keep(failure);
  }
  return failure;
}

void File::inspect_together(const std::function<void()>& work, std::uint64_t* maximum) {
  const std::optional<Error> failure = try_together(work, maximum);
  if (failure) {
    throw Error(*failure);
  }
}

void File::change_together(const std::function<void()>& work, std::uint64_t* maximum) {
  if (!failed()) {
    failure_.keep(try_together(work, maximum));
  }
  if (failed() && io_) {
    io_->discard_writes();  // HDF5's chunk index may point to chunks that were not stored
  }
  failure_.rethrow();
}

void File::reserve(std::uint64_t bytes) {
  reservation_.claim(size_, proto::checked_sum(size_ + spare_bytes, bytes));
}

void File::note_written_by_all(proto::VariableId variable) {
  if (group().size() > 1) {
    unflushed_writes().note_variable(variable);
  }
}

void File::flush_caches() {
  const PhaseTimer timed(Phase::flush);
  std::uint64_t size = 0;
  change_together(
      [&] {
        if (io_) {
          io_->extend();
          size = bytes_->size();
        }
        bytes_->flush(options_.name);
      },
      &size);
  bytes_->note_changed_elsewhere(size);
  caches_flushed_ = true;
  unflushed_writes().clear();
}

void File::open_bytes(Access access) {
  Descriptor file;
  std::uint64_t size = 0;
  group().together([&] {
    file = Descriptor(options_.path, access == Access::reading ? O_RDONLY : O_RDWR, "open", options_.name);
    struct stat status {};
    check_system(::fstat(file.number(), &status), "open", options_.name);
    size = group().rank() == 0 && options_.exists ? static_cast<std::uint64_t>(status.st_size) : 0;
  });
  size = group().largest(size);
  bytes_.emplace(std::move(file), size);
  if (caches_flushed_) {
    bytes_->note_changed_elsewhere(size);
  }
}

void File::open_metadata(Access access) {
  const bool writing = access == Access::writing;
  io_ = std::make_unique<CrashSafeIo>(*bytes_, writing && group().size() > 1 ? options_.unflushed : nullptr,
                                      *options_.journal, closed_);
  const Handle properties = io_->access_properties(writing);
  const char* const path = options_.name.c_str();  // only a label: CrashSafeIo uses the open descriptor
  if (options_.exists) {
    id_ = check(H5Fopen(path, writing ? H5F_ACC_RDWR : H5F_ACC_RDONLY, properties), "open the file");
  } else {
    id_ = check(H5Fcreate(path, H5F_ACC_TRUNC, group_properties(H5P_FILE_CREATE), properties),
                "create the file");
  }
  if (writing) {
    valid_only_when_closed_ = !io_->note_writable(id_);
  }
}

void File::open(Access access) {
  failure_.rethrow();
  if (access == access_) {
    return;
  }
  close();
  if (!options_.exists) {
    reserve(0);
  }
  ++openings_;
  open_bytes(access);
  std::uint64_t only_closed = 0;
  const auto failure = try_together(
      [&] {
        if (options_.writable && group().rank() != 0) {
          return;
        }
        if (access == Access::reading) {
          decoding([&] { open_metadata(access); });
        } else {
          open_metadata(access);
        }
        only_closed = valid_only_when_closed_ ? 1 : 0;
      },
      &only_closed);
  valid_only_when_closed_ = only_closed != 0;
  if (failure) {
    close_locally();
    io_.reset();
    bytes_.reset();
    throw Error(*failure);
  }
  keep({});
  access_ = access;
  options_.exists = true;
}

// The values must reach storage before the chunk index that points to them.
void File::flush() {
  change_together([&] {
    if (has_metadata()) {
      io_->begin_flush();
    }
  });
  if (unflushed_writes().has_variables() || values_first_) {
    flush_caches();
  }
  change_together([&] {
    if (has_metadata()) {
      io_->finish_flush();
    }
  });
  reservation_.trim(bytes_->size());
}

// The new chunk index must reach storage before the space that the old index pointed to is used again.
void File::flush_if_needed() {
  if (needs_flush_ && !failed()) {
    flush();
    flush_caches();
  }
}

// Not collective. Returns whether HDF5 has really closed the file.
bool File::close_locally() {
  close_datasets();
  access_ = Access::closed;
  herr_t result = 0;
  if (has_metadata()) {
    io_->write_as(Content::metadata, [&] { result = H5Fclose(std::exchange(id_, H5I_INVALID_HID)); });
  }
  if (io_ && io_->is_open()) {
    io_->cut_off();
    std::ignore = io_.release();
    return false;
  }
  return result >= 0;
}

void File::close_written(Closing closing) {
  std::uint64_t half_closed = 0;
  const std::optional<Error> failure = try_together(
      [&] {
        proto::FirstFailure preparing;
        if (has_metadata() && !failed()) {
          close_datasets();
          preparing.guard([&] { io_->prepare_close(); });
        }
        const bool closed = close_locally();
        if (!closed) {
          half_closed = 1;
          fail_call("close the file", {});
        }
        preparing.rethrow();
      },
      &half_closed);
  *options_.cannot_shut_down |= half_closed != 0;  // HDF5 would crash on that file at exit
  if (failure) {
    throw Error(*failure);
  }
  if (failed()) {
    return;
  }
  // The caches are flushed first for two reasons. If the chunk index reached storage before a chunk that has
  // moved, a node's crash would lose confirmed records. And setting the file's size could cut off bytes that
  // another node has not flushed.
  if (values_first_ || (unflushed_writes().has_variables() &&
                        (options_.caching == Caching::separate || valid_only_when_closed_))) {
    flush_caches();
  }
  change_together([&] {
    if (io_) {
      keep(io_->finish_close(closing == Closing::for_now ? most_kept_bytes - library_.kept_bytes : 0));
    }
    bytes_->check_writes(options_.name);
  });
}

void File::close(Closing closing) {
  if (access_ == Access::closed) {
    return;
  }
  const bool wrote = access_ == Access::writing;
  std::optional<Error> failure;
  try {
    if (wrote) {
      close_written(closing);
    } else {
      close_locally();  // the file was only read, so a failure loses nothing
    }
  } catch (const Error& error) {
    failure = error;
  }
  const std::uint64_t size = bytes_->size();
  io_.reset();
  bytes_.reset();
  if (failure) {
    failure_.keep(failure);
    failure_.rethrow();
  }
  if (wrote && !failed()) {
    reservation_.trim(size);
  }
}

}  // namespace millrace::server::hdf5
