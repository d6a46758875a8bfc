#include "server/storage/classic/dataset.hpp"

#include <pnetcdf.h>

#include <cerrno>
#include <utility>

#include "proto/base/errors.hpp"
#include "server/storage/backend/mpi_io.hpp"

namespace millrace::server::classic {
namespace {

class Info {
 public:
  Info(const BackendOptions& options, bool creating) {
    MPI_Info_create(&info_);
    for (const auto& [key, value] : options.hints) {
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
    case NC_EBADDIM:
    case NC_EBADNAME:
    case NC_EBADTYPE:
    case NC_EDIMSIZE:
    case NC_EMAXDIMS:
    case NC_ENOTATT:
      return ErrorCode::bad_file;
    default:
      return ErrorCode::storage;
  }
}

}  // namespace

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

// Open MPI's ompio reports a failed write as a success, and PnetCDF 1.14.1 forgets that it failed to move the
// data. The reason is still in errno.
void Dataset::call_with_io(const std::function<int()>& call, std::string_view action) const {
  errno = 0;
  const int status = call();
  check(status == NC_NOERR && is_storage_fault(errno) ? NC_EFILE : status, action);
}

// The path is a link to the open file. Given the file's own name, newer versions of PnetCDF would replace the
// file, which would lose its striping and its lock. ROMIO would also take what precedes a colon in that name
// for the name of a file system.
Dataset::Dataset(const BackendOptions& options, Purpose purpose) : options_(options) {
  const Info info(options, purpose == Purpose::create);
  const char* const path = options.path.c_str();
  const auto open = [&] {
    int id = -1;
    const int status = purpose == Purpose::create
                           ? ncmpi_create(MPI_COMM_SELF, path, creation_mode(options.format), info.get(), &id)
                           : ncmpi_open(MPI_COMM_SELF, path, purpose == Purpose::read ? NC_NOWRITE : NC_WRITE,
                                        info.get(), &id);
    if (status != NC_NOERR && status != NC_ENULLPAD) {  // untidy padding does no harm
      return status;
    }
    id_ = id;
    if (purpose == Purpose::redefine) {
      return ncmpi_redef(id_);
    }
    return NC_NOERR;
  };
  try {
    call_with_io(open, purpose == Purpose::create ? "create" : "read the header of");
  } catch (const Error&) {
    discard();
    throw;
  }
}

Dataset::~Dataset() {
  discard();
}

void Dataset::discard() {
  if (id_ >= 0) {
    ncmpi_abort(std::exchange(id_, -1));
  }
}

void Dataset::end_definitions(std::uint64_t header_room, std::uint64_t record_room) {
  // The least alignment: any other would move the variables of a file that was laid out without it.
  constexpr MPI_Offset alignment = 4;
  call_with_io(
      [&] {
        return ncmpi__enddef(id_, static_cast<MPI_Offset>(header_room), alignment,
                             static_cast<MPI_Offset>(record_room), alignment);
      },
      "write the header of");
}

void Dataset::close() {
  call_with_io([&] { return ncmpi_close(std::exchange(id_, -1)); }, "close");
}

}  // namespace millrace::server::classic
