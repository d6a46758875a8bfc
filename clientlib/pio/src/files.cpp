// Creating, opening and closing files.
#include <algorithm>
#include <iostream>

#include "tables.hpp"

namespace millrace::pio {
namespace {

namespace fs = std::filesystem;

constexpr int netcdf4_mode = 0x1000;  // NC_NETCDF4

void check_arguments(const int* ncid, const int* iotype, const char* path) {
  require(ncid != nullptr && iotype != nullptr && path != nullptr, PIO_EINVAL,
          "the id, the I/O type or the path is a null pointer");
  require(PIOc_iotype_available(*iotype) != 0, PIO_EINVAL, *iotype, " is not an I/O type");
}

// SCORPIO converts its ADIOS output to CDF-5.
Format format_for(int iotype, int mode) {
  if (is_stored_as_netcdf4(iotype) || (mode & netcdf4_mode) != 0) {
    return Format::netcdf4;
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
    std::cerr << std::string("millrace-pio: the I/O type ") + names[iotype - PIO_IOTYPE_NETCDF4P_NCZARR] +
                     " is not offered; '" + path + "' and any later such file are stored as " +
                     (format == Format::netcdf4 ? "netCDF-4\n" : "CDF-5\n");
  }
}

// Waits until no job of this process is closing the file. The server orders calls only within one job.
void wait_for_close_of(const char* path) {
  for (const auto& [id, system] : tables().systems.entries) {
    if (system.joined) {
      system.joined->wait_for_close_of(path);
    }
  }
  if (const Job* paused = tables().paused.get()) {
    paused->wait_for_close_of(path);
  }
}

int add_open_file(OpenFile file) {
  file.dimensions = file.handle.dimensions();
  for (const Variable& variable : file.handle.variables()) {
    file.variables.push_back(
        {.handle = variable, .fills = std::nullopt, .frame = -1, .cache = file.system->cache});
  }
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

// Checks on the root, because asking the server would wait for the files that are still closing. The server
// refuses to replace the file in any case.
void check_absent(const System& system, const char* path) {
  system.comm->on(system.root, [&] {
    std::error_code ignored;
    require(!fs::exists(path, ignored), PIO_EEXIST, "cannot create '", path, "': it exists");
  });
}

int create(int iosysid, int* ncid, const int* iotype, const char* path, int mode, bool fills) {
  return with_system(iosysid, [&](System& system) {
    check_arguments(ncid, iotype, path);
    wait_for_close_of(path);
    const CloseMode close_mode = system.job().close_mode();
    const CreateOptions options{.format = format_for(*iotype, mode),
                                .clobber = (mode & PIO_NOCLOBBER) == 0,
                                .publish_at_sync = true,
                                .hints = system.hints};
    if (close_mode == CloseMode::detach && !options.clobber) {
      check_absent(system, path);
    }
    File file = system.job().connection().create(path, options);
    if (close_mode == CloseMode::wait || (close_mode == CloseMode::async && !options.clobber)) {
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
    system.job().report_detached_closes();
    wait_for_close_of(path);
    const bool writable = (mode & PIO_WRITE) != 0;
    File file = system.job().connection().open(
        path, {.mode = writable ? Mode::append : Mode::read, .hints = system.hints, .read_ahead = true});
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
  return with_file(ncid, [](OpenFile& file) {
    file.require_writable();
    require(!file.defining || file.is_netcdf4(), PIO_EINDEFINE, file.path, " is already in define mode");
    file.defining = true;
  });
}

int PIOc_enddef(int ncid) {
  return with_file(ncid, [](OpenFile& file) {
    require(file.defining, PIO_ENOTINDEFINE, file.path, " is not in define mode");
    file.defining = false;
  });
}

int PIOc_sync(int ncid) {
  return with_file(ncid, [](OpenFile& file) {
    if (file.writable) {
      file.handle.sync();
      file.system->job().report_detached_closes();
    }
  });
}

int PIOc_closefile(int ncid) {
  return with_file(ncid, [&](OpenFile& file) {
    const auto gone = tables().files.entries.extract(ncid);
    file.system->job().close(file.handle);
  });
}

int PIOc_deletefile(int iosysid, const char* path) {
  return with_system(iosysid, [&](System& system) {
    require(path != nullptr, PIO_EINVAL, "the path is a null pointer");
    system.job().report_detached_closes();
    wait_for_close_of(path);
    MPI_Barrier(system.comm->get());
    system.comm->on(system.root, [&] {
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
  return with_file(ncid, [&](OpenFile& file) {
    file.require_writable();
    require(mode == PIO_FILL || mode == PIO_NOFILL, PIO_EINVAL, mode, " is neither PIO_FILL nor PIO_NOFILL");
    answer(former, file.fills ? PIO_FILL : PIO_NOFILL);
    file.fills = mode == PIO_FILL;
  });
}

int PIOc_inq(int ncid, int* ndims, int* nvars, int* natts, int* unlimited) {
  return with_file(ncid, [&](OpenFile& file) {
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
  return with_file(ncid, [&](OpenFile& file) {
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
  static const auto& numbers = *new std::map<Format, int>{
      {Format::cdf1, 1}, {Format::cdf2, 2}, {Format::netcdf4, 3}, {Format::cdf5, 5}};
  return with_file(ncid, [&](OpenFile& file) { answer(format, numbers.at(file.handle.format())); });
}

int PIOc_inq_type(int ncid, nc_type type, char* name, PIO_Offset* size) {
  static constexpr const char* names[] = {"byte",  "char",   "short", "int",   "float",  "double",
                                          "ubyte", "ushort", "uint",  "int64", "uint64", "string"};
  return with_file(ncid, [&](OpenFile&) {
    answer(size, checked_type(type) == Type::string ? sizeof(char*) : size_of(checked_type(type)));
    answer_name(name, names[type - PIO_BYTE]);
  });
}
