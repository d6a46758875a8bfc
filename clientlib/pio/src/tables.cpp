#include "tables.hpp"

#include <cstdlib>
#include "proto/base/printable.hpp"

namespace millrace::pio {
namespace {

Failure latest(PIO_NOERR, "");

int guarded_by(int handling, const std::function<void()>& body) {
  try {
    body();
    return PIO_NOERR;
  } catch (const std::exception&) {
    latest = current_failure();
  }
  if (handling == PIO_INTERNAL_ERROR) {
    complain();
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    std::_Exit(EXIT_FAILURE);  // MPICH asks its launcher to end this process, and returns
  }
  return latest.status();
}

void change_handling(int& handling, int method, int* former) {
  require(method <= PIO_INTERNAL_ERROR && method >= PIO_REDUCE_ERROR, PIO_EINVAL, method,
          " is not a way of handling errors");
  answer(former, handling);
  handling = method;
}

}  // namespace

Job& System::job() {
  require(joined != nullptr, PIO_EBADID, "this rank does not belong to the I/O system");
  return *joined;
}

void PioFile::require_writable() const {
  require(writable, PIO_EPERM, path, " was opened without PIO_WRITE");
}

void PioFile::begin_definition() {
  require_writable();
  defining = defining || is_netcdf4();
}

Dimension& PioFile::dimension(int dimid) {
  if (dimid < 0 || dimid >= std::ssize(dimensions)) {
    require(false, PIO_EBADDIM, path, " has no dimension number ", dimid);
  }
  return dimensions[dimid];
}

FileVariable& PioFile::variable(int varid) {
  if (varid < 0 || varid >= std::ssize(variables)) {
    require(false, PIO_ENOTVAR, path, " has no variable number ", varid);
  }
  return variables[varid];
}

// Never destroyed, like all of this library's statics: a model may close its files from an exit handler.
Tables& tables() {
  static Tables& all = *new Tables;
  return all;
}

Map& map_of(const System& system, int ioid) {
  Map* map = tables().maps.find(ioid);
  require(map != nullptr, PIO_EBADID, "there is no decomposition ", ioid);
  require(map->system == &system, PIO_EBADID, "decomposition ", ioid, " belongs to another I/O system");
  return *map;
}

void complain() {
  proto::print_message(std::string(latest.what()) + " (status " + std::to_string(latest.status()) + ")",
                       "millrace-pio");
}

int guarded(const std::function<void()>& body) {
  return guarded_by(tables().default_handling, body);
}

void or_abort(const std::function<void()>& body) {
  guarded_by(PIO_INTERNAL_ERROR, body);
}

int with_system(int iosysid, const std::function<void(System&)>& body) {
  System* system = tables().systems.find(iosysid);
  if (system == nullptr) {
    return guarded([&] { require(false, PIO_EBADID, "there is no I/O system ", iosysid); });
  }
  return guarded_by(system->handling, [&] { body(*system); });
}

int with_file(int ncid, const std::function<void(PioFile&)>& body) {
  PioFile* file = tables().files.find(ncid);
  if (file == nullptr) {
    return guarded([&] { require(false, PIO_EBADID, "there is no open file ", ncid); });
  }
  return guarded_by(file->system->handling, [&] { body(*file); });
}

int with_variable(int ncid, int varid, const std::function<void(PioFile&, FileVariable&)>& body) {
  return with_file(ncid, [&](PioFile& file) { body(file, file.variable(varid)); });
}

int using_file(int ncid, const std::function<void(PioFile&)>& body) {
  return with_file(ncid, [&](PioFile& file) {
    file.system->check_closes();
    body(file);
  });
}

int using_variable(int ncid, int varid, const std::function<void(PioFile&, FileVariable&)>& body) {
  return using_file(ncid, [&](PioFile& file) { body(file, file.variable(varid)); });
}

void answer_name(char* slot, const std::string& name) {
  if (slot != nullptr) {
    slot[name.copy(slot, PIO_MAX_NAME)] = '\0';
  }
}

std::string_view checked_name(const char* name) {
  require(name != nullptr, PIO_EINVAL, "the name is a null pointer");
  require(strlen(name) <= PIO_MAX_NAME, PIO_EINVAL, "a name has at most ", PIO_MAX_NAME, " bytes");
  return name;
}

bool is_stored_as_netcdf4(int iotype) {
  return iotype == PIO_IOTYPE_NETCDF4C || iotype == PIO_IOTYPE_NETCDF4P ||
         iotype == PIO_IOTYPE_NETCDF4P_NCZARR || iotype == PIO_IOTYPE_HDF5 || iotype == PIO_IOTYPE_HDF5C;
}

Type checked_type(int number) {
  require(number >= PIO_BYTE && number <= PIO_STRING, PIO_EBADTYPE, number, " is not one of netCDF's types");
  return static_cast<Type>(number);
}

}  // namespace millrace::pio

using namespace millrace::pio;

// A status alone says little, so the cause of the latest failure follows it.
int PIOc_strerror(int status, char* text) {
  const bool explained = status != PIO_NOERR && status == latest.status();
  answer_name(text, meaning_of(status) + (explained ? std::string(": ") + latest.what() : ""));
  return PIO_NOERR;
}

int PIOc_set_iosystem_error_handling(int iosysid, int method, int* former) {
  if (iosysid == PIO_DEFAULT) {
    return guarded([&] { change_handling(tables().default_handling, method, former); });
  }
  return with_system(iosysid, [&](System& system) { change_handling(system.handling, method, former); });
}

int PIOc_Set_IOSystem_Error_Handling(int iosysid, int method) {
  int former = 0;
  or_abort([&] {
    const int status = PIOc_set_iosystem_error_handling(iosysid, method, &former);
    if (status != PIO_NOERR) {
      throw Failure(latest);
    }
  });
  return former;
}

int PIOc_Set_File_Error_Handling(int ncid, int method) {
  int former = 0;
  or_abort([&] {
    PioFile* file = tables().files.find(ncid);
    require(file != nullptr, PIO_EBADID, "there is no open file ", ncid);
    change_handling(file->system->handling, method, &former);
  });
  return former;
}
