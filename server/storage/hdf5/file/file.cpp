#include "server/storage/hdf5/file/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <tuple>

#include "proto/errors.hpp"
#include "server/storage/hdf5/metadata/definitions.hpp"
#include "server/telemetry/timeline.hpp"

namespace millrace::server::hdf5 {
namespace {

constexpr std::uint64_t spare_bytes = 32U << 10;  // HDF5 allocates its small things in blocks

bool has_plain_free_space([[maybe_unused]] hid_t file) {
#if H5_VERSION_GE(1, 10, 1)
  const Handle properties(H5Fget_create_plist(file), "inspect the file");
  H5F_fspace_strategy_t strategy{};
  hbool_t stored = false;
  check(H5Pget_file_space_strategy(properties, &strategy, &stored, nullptr), "inspect the file");
  return strategy != H5F_FSPACE_STRATEGY_PAGE && !stored;
#else
  return true;
#endif
}

}  // namespace

File::File(Library& library, BackendOptions options, bool exists)
    : library_(library),
      options_(std::move(options)),
      reservation_(library.team, options_),
      exists_(exists) {}

File::~File() {
  if (virtual_file_) {
    virtual_file_->discard_writes();
  }
  close_here();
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
  const int lost_write = virtual_file_ ? virtual_file_->write_failure() : 0;
  if (lost_write != 0) {
    mine.emplace(ErrorCode::storage,
                 proto::concat("cannot write '", options_.name, "': ", proto::system_reason(lost_write)));
  }
  std::array<std::uint64_t, 6> outcome{mine ? 1U : 0U,
                                       lost_write != 0 ? 1U : 0U,
                                       has_metadata() ? virtual_file_->allocated() : 0,
                                       maximum != nullptr ? *maximum : 0,
                                       has_metadata() && virtual_file_->moved_flushed_chunk() ? 1U : 0U,
                                       has_metadata() && virtual_file_->needs_flush() ? 1U : 0U};
  team().maximum(outcome);
  const auto [any_failed, any_lost_write, allocated, largest, moved, needs_flush] = outcome;
  moved_flushed_chunk_ = moved != 0;
  needs_flush_ = needs_flush != 0;
  size_ = allocated != 0 ? allocated : size_;
  if (maximum != nullptr) {
    *maximum = largest;
  }
  std::optional<Error> failure = any_failed != 0 ? team().agree(mine) : std::nullopt;
  if (any_lost_write != 0 && !failure_) {
    failure_ = failure;
  }
  return failure;
}

void File::inspect_together(const std::function<void()>& work, std::uint64_t* maximum) {
  if (const auto failure = try_together(work, maximum)) {
    throw Error(*failure);
  }
}

void File::change_together(const std::function<void()>& work, std::uint64_t* maximum) {
  if (!failure_) {
    failure_ = try_together(work, maximum);
  }
  if (!failure_) {
    return;
  }
  if (virtual_file_) {
    virtual_file_->discard_writes();  // its index may name chunks that were not stored
  }
  throw Error(*failure_);
}

void File::reserve(std::uint64_t bytes) {
  reservation_.claim(options_.path, size_, proto::checked_sum(size_ + spare_bytes, bytes));
}

void File::note_written_by_all(proto::VariableId variable) {
  if (team().size() > 1) {
    written_by_all_.insert(variable);
  }
}

void File::flush_caches() {
  const Timed timed(Phase::flush);
  std::uint64_t size = 0;
  change_together(
      [&] {
        if (has_metadata()) {
          virtual_file_->extend();
          size = bytes_->size();
        }
        bytes_->flush(options_.name);
      },
      &size);
  bytes_->note_changed_elsewhere(size);
  caches_flushed_ = true;
  unflushed_writes_.clear();
  written_by_all_.clear();
}

void File::open_bytes(Access access) {
  Descriptor file;
  std::uint64_t size = 0;
  team().together([&] {
    file = Descriptor(options_.path, access == Access::reading ? O_RDONLY : O_RDWR, "open", options_.name);
    struct stat status {};
    check_system(::fstat(file.number(), &status), "open", options_.name);
    size = team().rank() == 0 && exists_ ? static_cast<std::uint64_t>(status.st_size) : 0;
  });
  team().maximum({&size, 1});
  bytes_.emplace(std::move(file), size);
  if (caches_flushed_) {
    bytes_->note_changed_elsewhere(size);
  }
}

void File::open_metadata(Access access) {
  const bool writing = access == Access::writing;
  virtual_file_ =
      std::make_unique<VirtualFile>(*bytes_, writing && team().size() > 1 ? &unflushed_writes_ : nullptr);
  const Handle properties = virtual_file_->access_properties(writing);
  const char* const path = options_.name.c_str();  // our driver does not open it
  id_ = exists_ ? check(H5Fopen(path, writing ? H5F_ACC_RDWR : H5F_ACC_RDONLY, properties), "open the file")
                : check(H5Fcreate(path, H5F_ACC_TRUNC, group_properties(H5P_FILE_CREATE), properties),
                        "create the file");
  if (writing && !has_plain_free_space(id_)) {
    virtual_file_->leave_space_to_hdf5();
  }
}

void File::open(Access access) {
  if (failure_) {
    throw Error(*failure_);
  }
  if (access == access_) {
    return;
  }
  close();
  if (!exists_) {
    reserve(0);
  }
  ++openings_;
  open_bytes(access);
  const auto failure = try_together([&] {
    if (options_.writable && team().rank() != 0) {
      return;
    }
    access == Access::reading ? decoding([&] { open_metadata(access); }) : open_metadata(access);
  });
  if (failure) {
    close_here();
    virtual_file_.reset();
    bytes_.reset();
    throw Error(*failure);
  }
  access_ = access;
  exists_ = true;
}

// The values reach storage before the index that names them.
void File::flush() {
  if (!written_by_all_.empty() || moved_flushed_chunk_) {
    flush_caches();
  }
  change_together([&] {
    if (has_metadata()) {
      check(H5Fflush(id_, H5F_SCOPE_LOCAL), "flush the file");
      virtual_file_->finish_flush();
    }
  });
  reservation_.trim(options_.path, bytes_->size());
}

// The new index reaches storage before the space that the old one named is used again.
void File::flush_if_needed() {
  if (needs_flush_ && !failure_) {
    flush();
    flush_caches();
  }
}

// Returns whether HDF5 has let go of the file.
bool File::close_here() {
  close_datasets();
  access_ = Access::closed;
  const herr_t result = has_metadata() ? H5Fclose(std::exchange(id_, H5I_INVALID_HID)) : 0;
  if (virtual_file_ && virtual_file_->is_open()) {
    virtual_file_->cut_off();
    std::ignore = virtual_file_.release();
    return false;
  }
  return result >= 0;
}

void File::close() {
  if (access_ == Access::closed) {
    return;
  }
  const bool wrote = access_ == Access::writing;
  std::optional<Error> failure;
  if (wrote) {
    std::uint64_t half_closed = 0;
    failure = try_together(
        [&] {
          if (!close_here()) {
            half_closed = 1;
            fail_call("close the file", {});
          }
          if (virtual_file_) {
            virtual_file_->finish_flush();
          }
          bytes_->check_writes(options_.name);
        },
        &half_closed);
    library_.wedged = library_.wedged || half_closed != 0;  // HDF5 would crash on that file at exit
  } else {
    close_here();  // nothing can be lost
  }
  const std::uint64_t size = bytes_->size();
  virtual_file_.reset();
  bytes_.reset();
  if (failure) {
    failure_ = failure_.value_or(*failure);
    throw Error(*failure_);
  }
  if (wrote && !failure_) {
    reservation_.trim(options_.path, size);
  }
}

}  // namespace millrace::server::hdf5
