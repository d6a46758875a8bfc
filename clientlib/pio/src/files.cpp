// Creating, opening and closing files.
#include <fcntl.h>

#include <algorithm>
#include <bit>

#include "clientlib/guard/background.hpp"
#include "clientlib/guard/guard.hpp"
#include "closing.hpp"
#include "proto/base/printable.hpp"
#include "tables.hpp"

namespace millrace::pio {
namespace {

namespace fs = std::filesystem;
using detail::Background;

constexpr int netcdf4_mode = 0x1000;        // NC_NETCDF4
constexpr int classic_model_mode = 0x0100;  // NC_CLASSIC_MODEL
constexpr int diskless_mode = 0x0008;       // NC_DISKLESS
constexpr int persist_mode = 0x4000;        // NC_PERSIST

void check_arguments(const int* ncid, const int* iotype, const char* path) {
  require(ncid != nullptr && iotype != nullptr && path != nullptr, PIO_EINVAL,
          "the id, the I/O type or the path is a null pointer");
  require(PIOc_iotype_available(*iotype) != 0, PIO_EINVAL, *iotype, " is not an I/O type");
}

// A model that asks for a file in memory expects the stored file of that name to stay as it is.
void require_stored(int mode, const char* path) {
  require((mode & diskless_mode) == 0 || (mode & persist_mode) != 0, PIO_ENOTBUILT, "cannot write '", path,
          "' with NC_DISKLESS: Millrace stores every file");
}

// SCORPIO converts its ADIOS output to CDF-5.
Format format_for(int iotype, int mode) {
  if (is_stored_as_netcdf4(iotype) || (mode & netcdf4_mode) != 0) {
    return (mode & classic_model_mode) != 0 ? Format::netcdf4_classic : Format::netcdf4;
  }
  if ((mode & PIO_64BIT_DATA) != 0 || iotype == PIO_IOTYPE_ADIOS || iotype == PIO_IOTYPE_ADIOSC) {
    return Format::cdf5;
  }
  return (mode & PIO_64BIT_OFFSET) != 0 ? Format::cdf2 : Format::cdf1;
}

void warn_once_of_substitute(int iotype, const char* path, Format format) {
  static constexpr const char* names[] = {"netcdf4p_nczarr", "adios", "adiosc", "hdf5", "hdf5c"};
  static bool warned = false;
  if (iotype >= PIO_IOTYPE_NETCDF4P_NCZARR && !warned) {
    warned = true;
    proto::print_message(std::string("the I/O type ") + names[iotype - PIO_IOTYPE_NETCDF4P_NCZARR] +
                             " is not offered; '" + path + "' and any later such file are stored as " +
                             (is_netcdf4(format) ? "netCDF-4" : "CDF-5"),
                         "millrace-pio");
  }
}

bool has_open_file_named_like(const fs::path& path) {
  return std::ranges::any_of(tables().files.entries, [&](const auto& each) {
    return each.second.path.filename() == path.filename();
  });
}

// Gives ids to the dimensions and variables that the file has gained since the last call.
void update_ids(PioFile& file) {
  file.dimensions = file.handle.dimensions();
  const std::vector<Variable> variables = file.handle.variables();
  for (std::size_t id = file.variables.size(); id < variables.size(); ++id) {
    file.variables.push_back(
        {.handle = variables[id], .fills = std::nullopt, .frame = -1, .cache = file.system->cache});
  }
}

int add_open_file(PioFile file) {
  update_ids(file);
  return tables().files.add(std::move(file));
}

void confirm_creation(File& file) {
  try {
    file.check();
  } catch (const Error& error) {
    file.abandon();
    require(error.code() != ErrorCode::exists, PIO_EEXIST, error.what());
    throw;
  }
}

// Asking the server would wait behind the files that it is still storing. So it is asked only if the root
// sees a reason why the file might be refused.
bool needs_confirmation(System& system, const char* path, bool clobber) {
  if (!system.job().closes_in_background()) {
    return true;
  }
  const bool in_doubt =
      system.is_root() && (has_open_file_named_like(path) || !Background::looks_creatable(path, clobber));
  return system.job().agree(*system.comm, in_doubt ? 1 : 0) != 0;
}

// A reader of the same file must hear from the server that what it has read ahead may change.
File open(System& system, const char* path, const OpenOptions& options) {
  Connection& connection = system.job().connection();
  if (!system.job().closes_in_background()) {
    return connection.open(path, options);
  }
  const bool may_reopen = options.mode == Mode::read || !has_open_file_named_like(path);
  const std::uint32_t own = may_reopen ? Background::matching_closed_files(connection, path) : 0;
  const std::uint32_t matches = ~system.job().agree(*system.comm, ~own);
  if (matches != 0) {
    return Background::reopen(connection, std::countr_zero(matches), path, options);
  }
  if (system.is_root()) {
    detail::Guard::before_look("open", {.directory = AT_FDCWD, .path = path});  // it knows every kind of link
  }
  return connection.open(path, options);
}

int create(int iosysid, int* ncid, const int* iotype, const char* path, int mode, bool fills) {
  return with_system(iosysid, [&](System& system) {
    check_arguments(ncid, iotype, path);
    require_stored(mode, path);
    const CreateOptions options{.format = format_for(*iotype, mode),
                                .clobber = (mode & PIO_NOCLOBBER) == 0,
                                .publish_at_sync = true,
                                .hints = system.hints};
    const bool confirms = needs_confirmation(system, path, options.clobber);
    File file = system.job().connection().create(path, options);
    if (confirms) {
      confirm_creation(file);
    }
    if (system.is_root()) {
      warn_once_of_substitute(*iotype, path, options.format);
    }
    *ncid = add_open_file({.system = &system, .handle = std::move(file), .fills = fills});
  });
}

}  // namespace
}  // namespace millrace::pio

using namespace millrace;
using namespace millrace::pio;

int PIOc_createfile(int iosysid, int* ncid, int* iotype, const char* path, int mode) {
  return create(iosysid, ncid, iotype, path, mode, false);
}

int PIOc_create(int iosysid, const char* path, int mode, int* ncid) {
  const int iotype = PIO_IOTYPE_NETCDF;
  return create(iosysid, ncid, &iotype, path, mode, true);
}

int PIOc_openfile(int iosysid, int* ncid, int* iotype, const char* path, int mode) {
  return with_system(iosysid, [&](System& system) {
    check_arguments(ncid, iotype, path);
    const bool writable = (mode & PIO_WRITE) != 0;
    if (writable) {
      require_stored(mode, path);
    }
    File file =
        open(system, path,
             {.mode = writable ? Mode::append : Mode::read, .hints = system.hints, .read_ahead = true});
    *ncid = add_open_file(
        {.system = &system, .handle = std::move(file), .writable = writable, .defining = false});
  });
}

int PIOc_openfile2(int iosysid, int* ncid, int* iotype, const char* path, int mode) {
  return PIOc_openfile(iosysid, ncid, iotype, path, mode);
}

int PIOc_open(int iosysid, const char* path, int mode, int* ncid) {
  int iotype = PIO_IOTYPE_NETCDF;
  return PIOc_openfile(iosysid, ncid, &iotype, path, mode);
}

int PIOc_redef(int ncid) {
  return using_file(ncid, [](PioFile& file) {
    file.require_writable();
    require(!file.defining || file.is_netcdf4(), PIO_EINDEFINE, file.path, " is already in define mode");
    file.defining = true;
  });
}

int PIOc_enddef(int ncid) {
  return using_file(ncid, [](PioFile& file) {
    require(file.defining, PIO_ENOTINDEFINE, file.path, " is not in define mode");
    file.defining = false;
  });
}

int PIOc_sync(int ncid) {
  return with_file(ncid, [](PioFile& file) {
    sync(file);
    if (!file.writable) {
      update_ids(file);
    }
  });
}

int PIOc_closefile(int ncid) {
  return with_file(ncid, [&](PioFile& file) {
    const auto gone = tables().files.entries.extract(ncid);
    close(file);
  });
}

int PIOc_deletefile(int iosysid, const char* path) {
  return with_system(iosysid, [&](System& system) {
    require(path != nullptr, PIO_EINVAL, "the path is a null pointer");
    system.check_closes();
    MPI_Barrier(system.comm->get());
    system.comm->on(system.root, [&] {
      detail::Guard::before_change("removal", {.directory = AT_FDCWD, .path = path});
      require_closes_succeeded();
      require(!fs::is_directory(fs::symlink_status(path)), EISDIR, "cannot delete '", path,
              "': it is a directory");
      const bool removed = fs::remove(path);
      require(removed, ENOENT, "cannot delete '", path, "': there is no such file");
    });
  });
}

int PIOc_File_is_Open(int ncid) {
  return tables().files.find(ncid) != nullptr ? 1 : 0;
}

int PIOc_set_fill(int ncid, int mode, int* former) {
  return with_file(ncid, [&](PioFile& file) {
    file.require_writable();
    require(mode == PIO_FILL || mode == PIO_NOFILL, PIO_EINVAL, mode, " is neither PIO_FILL nor PIO_NOFILL");
    answer(former, file.fills ? PIO_FILL : PIO_NOFILL);
    file.fills = mode == PIO_FILL;
  });
}

int PIOc_inq(int ncid, int* ndims, int* nvars, int* natts, int* unlimited) {
  return with_file(ncid, [&](PioFile& file) {
    answer(ndims, file.dimensions.size());
    answer(nvars, file.variables.size());
    answer(natts, file.handle.attribute_names().size());
    const auto first = std::ranges::find_if(file.dimensions, &Dimension::is_unlimited);
    answer(unlimited, first == file.dimensions.end() ? -1 : first - file.dimensions.begin());
  });
}

int PIOc_inq_ndims(int ncid, int* ndims) {
  return PIOc_inq(ncid, ndims, nullptr, nullptr, nullptr);
}

int PIOc_inq_nvars(int ncid, int* nvars) {
  return PIOc_inq(ncid, nullptr, nvars, nullptr, nullptr);
}

int PIOc_inq_natts(int ncid, int* natts) {
  return PIOc_inq(ncid, nullptr, nullptr, natts, nullptr);
}

int PIOc_inq_unlimdim(int ncid, int* dimid) {
  return PIOc_inq(ncid, nullptr, nullptr, nullptr, dimid);
}

int PIOc_inq_unlimdims(int ncid, int* count, int* dimids) {
  return with_file(ncid, [&](PioFile& file) {
    int found = 0;
    for (const Dimension& dimension : file.dimensions) {
      if (dimension.is_unlimited()) {
        answer(dimids == nullptr ? nullptr : dimids + found, dimension.id());
        ++found;
      }
    }
    answer(count, found);
  });
}

int PIOc_inq_format(int ncid, int* format) {
  static const auto& numbers = *new std::map<Format, int>{{Format::cdf1, 1},
                                                          {Format::cdf2, 2},
                                                          {Format::netcdf4, 3},
                                                          {Format::netcdf4_classic, 4},
                                                          {Format::cdf5, 5}};
  return with_file(ncid, [&](PioFile& file) { answer(format, numbers.at(file.handle.format())); });
}

int PIOc_inq_type(int ncid, nc_type type, char* name, PIO_Offset* size) {
  static constexpr const char* names[] = {"byte",  "char",   "short", "int",   "float",  "double",
                                          "ubyte", "ushort", "uint",  "int64", "uint64", "string"};
  return with_file(ncid, [&](PioFile&) {
    answer(size, checked_type(type) == Type::string ? sizeof(char*) : size_of(checked_type(type)));
    answer_name(name, names[type - PIO_BYTE]);
  });
}
