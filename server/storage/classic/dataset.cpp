#include "server/storage/classic/dataset.hpp"

#include <fcntl.h>
#include <pnetcdf.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "proto/errors.hpp"
#include "server/storage/mpi_io.hpp"

namespace millrace::server::classic {
namespace {

class Info {
 public:
  Info(const BackendOptions& options, bool creating) {
    Hints hints = options.hints;
    hints.emplace("nc_in_place_swap", "enable");
    hints.emplace("nc_ibuf_size", std::to_string(wait_bytes(options)));
    MPI_Info_create(&info_);
    for (const auto& [key, value] : hints) {
      if (creating || !is_alignment_hint(key)) {
        MPI_Info_set(info_, key.c_str(), value.c_str());
      }
    }
  }
  Info(const Info&) = delete;
  Info& operator=(const Info&) = delete;
  ~Info() { MPI_Info_free(&info_); }

  MPI_Info get() const { return info_; }

 private:
  MPI_Info info_ = MPI_INFO_NULL;
};

int creation_mode(Format format) {
  return NC_CLOBBER | (format == Format::cdf5 ? NC_64BIT_DATA : format == Format::cdf2 ? NC_64BIT_OFFSET : 0);
}

ErrorCode code_of(int status) {
  switch (status) {
    case NC_EVARSIZE:
      return ErrorCode::unsupported;
    case NC_ENOTNC:
    case NC_EUNLIMIT:
    case NC_EUNLIMPOS:
      return ErrorCode::bad_file;
    default:
      return ErrorCode::storage;
  }
}

bool asks_for_collective_buffering(const BackendOptions& options) {
  return std::ranges::any_of(options.hints, [](const auto& hint) {
    return hint.first.starts_with("romio_cb_") && hint.second != "disable";
  });
}

}  // namespace

std::uint64_t wait_bytes(const BackendOptions& options) {
  constexpr std::uint64_t least = 4096;
  const std::uint64_t wanted = asks_for_collective_buffering(options) ? 64U << 20 : 1U << 20;
  return std::clamp(options.scratch_bytes / 2, least, wanted) / least * least;
}

bool Dataset::collective() const {
  return asks_for_collective_buffering(options_);
}

void Dataset::check(int status, std::string_view action) const {
  const int error_number = std::exchange(errno, 0);
  if (status == NC_NOERR) {
    return;
  }
  // PnetCDF keeps only the class of an MPI-IO error, but the system's reason is still in errno.
  if (is_storage_fault(error_number)) {
    fail_system(error_number, action, options_.name);
  }
  proto::fail(code_of(status), "cannot ", action, " '", options_.name, "': ", ncmpi_strerror(status));
}

int Dataset::status_of(const std::function<int()>& call) const {
  errno = 0;
  const int status = call();
  return status == NC_NOERR && options_.verify && is_storage_fault(errno) ? NC_EFILE : status;
}

// For calls that change PnetCDF's mode. After one that failed on some aggregators only, any further call
// would be collective on some and not on others.
void Dataset::all_or_none(const std::function<int()>& call, std::string_view action) {
  std::uint64_t failures = 0;
  try {
    team_.together([&] {
      const int status = status_of(call);
      failures = status == NC_NOERR ? 0 : 1;
      check(status, action);
    });
  } catch (const Error&) {
    team_.sum({&failures, 1});
    if (failures < team_.size()) {
      wedged_ = true;
      id_ = -1;
    }
    throw;
  }
}

void Dataset::create() {
  team_.together([&] { file_ = Descriptor(options_.path, O_RDWR, "create", options_.name); });
  // Given a file, newer versions of PnetCDF replace it, and its striping and its lock are lost. Given a link,
  // they truncate.
  all_or_none(
      [&] {
        int id = -1;
        const int status = ncmpi_create(team_.comm(), file_.link().c_str(), creation_mode(options_.format),
                                        Info(options_, true).get(), &id);
        id_ = status == NC_NOERR ? id : -1;
        return status;
      },
      "create");
  defining_ = true;
}

void Dataset::open(const std::filesystem::path& path) {
  options_.path = path;
  team_.together(
      [&] { file_ = Descriptor(path, options_.writable ? O_RDWR : O_RDONLY, "open", options_.name); });
  // ROMIO takes what precedes a colon for the name of a file system.
  const std::string name = path.native().find(':') == std::string::npos ? path.native() : file_.link();
  all_or_none(
      [&] {
        int id = -1;
        const int status = ncmpi_open(team_.comm(), name.c_str(), options_.writable ? NC_WRITE : NC_NOWRITE,
                                      Info(options_, false).get(), &id);
        const bool opened = status == NC_NOERR || status == NC_ENULLPAD;  // untidy padding does no harm
        id_ = opened ? id : -1;
        return opened ? NC_NOERR : status;
      },
      "read the header of");
  enter_data_mode();
}

void Dataset::enter_data_mode() {
  if (!collective()) {
    all_or_none([&] { return ncmpi_begin_indep_data(id_); }, "open");
  }
}

void Dataset::begin_definitions() {
  if (!defining_) {
    share_record_count();
    all_or_none([&] { return ncmpi_redef(id_); }, "change the header of");
    defining_ = true;
  }
}

void Dataset::end_definitions(std::uint64_t header_room, std::uint64_t record_room) {
  // The least alignment: any other would move the variables of a file that was laid out without it.
  constexpr MPI_Offset alignment = 4;
  int error_number = 0;
  all_or_none(
      [&] {
        const int status = ncmpi__enddef(id_, static_cast<MPI_Offset>(header_room), alignment,
                                         static_cast<MPI_Offset>(record_room), alignment);
        error_number = errno;
        return status;
      },
      "write the header of");
  defining_ = false;
  enter_data_mode();
  // PnetCDF 1.14.1 forgets that it failed to move the data, if it can then write the header.
  team_.together([&] {
    if (is_storage_fault(error_number)) {
      fail_system(error_number, "move the data of", options_.name);
    }
  });
}

void Dataset::share_record_count() {
  if (!defining_ && !collective()) {
    team_.together(
        [&] { check(status_of([&] { return ncmpi_sync_numrecs(id_); }), "write the number of records of"); });
  }
}

void Dataset::close() {
  const Descriptor file = std::move(file_);
  const int id = std::exchange(id_, -1);
  defining_ = false;
  if (id >= 0) {
    team_.together([&] { check(status_of([&] { return ncmpi_close(id); }), "close"); });
  }
}

}  // namespace millrace::server::classic
