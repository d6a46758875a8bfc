#include "tables.hpp"

#include <array>
#include <cerrno>
#include <cstdlib>
#include <iostream>
#include <system_error>

// Null unless the program itself has netCDF.
extern "C" [[gnu::weak, gnu::visibility("default")]] const char* nc_strerror(int status);

namespace millrace::pio {
namespace {

constexpr int last_netcdf_status = -199;
constexpr int disagreement_status = -250;  // PnetCDF's NC_EMULTIDEFINE

Failure latest(PIO_NOERR, "");

int status_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid:
      return PIO_EINVAL;
    case ErrorCode::not_found:
      return ENOENT;
    case ErrorCode::exists:
      return PIO_ENAMEINUSE;
    case ErrorCode::bounds:
      return PIO_EEDGE;
    case ErrorCode::range:
      return PIO_ERANGE;
    case ErrorCode::unsupported:
      return PIO_ENOTNC4;
    case ErrorCode::denied:
      return EACCES;
    case ErrorCode::bad_file:
      return PIO_ENOTNC;
    case ErrorCode::disagreement:
      return disagreement_status;
    case ErrorCode::storage:
    case ErrorCode::connection:
      break;
  }
  return PIO_EIO;
}

std::string meaning_of(int status) {
  static const auto& meanings = *new std::map<int, const char*>{
      {PIO_NOERR, "No error"},
      {PIO_EBADID, "The id stands for nothing that is open"},
      {PIO_EEXIST, "The file exists and may not be replaced"},
      {PIO_EINVAL, "An argument is wrong"},
      {PIO_EPERM, "Only reading is allowed"},
      {PIO_ENOTINDEFINE, "The call needs define mode"},
      {PIO_EINDEFINE, "The file is in define mode"},
      {PIO_EINVALCOORDS, "The start lies outside the variable"},
      {PIO_ENAMEINUSE, "The name is taken"},
      {PIO_ENOTATT, "No such attribute"},
      {PIO_EBADTYPE, "The type cannot be used here"},
      {PIO_EBADDIM, "No such dimension"},
      {PIO_ENOTVAR, "No such variable"},
      {PIO_ENOTNC, "The file is not netCDF, or is damaged"},
      {PIO_EUNLIMIT, "The format has one unlimited dimension at most"},
      {PIO_ECHAR, "Text and numbers do not convert"},
      {PIO_EEDGE, "The values pass the end of the variable"},
      {PIO_ESTRIDE, "A stride is below 1"},
      {PIO_ERANGE, "A value does not fit its type"},
      {PIO_ENOMEM, "Out of memory"},
      {PIO_EDIMSIZE, "A dimension cannot have this length"},
      {PIO_EIO, "The storage or the server failed"},
      {PIO_ENOTNC4, "The file's format cannot hold this"},
      {PIO_ENOTBUILT, "Millrace does not offer this"},
      {PIO_ENOFILTER, "Millrace does not write with this filter"},
      {PIO_EVARDIMMISMATCH, "The variables differ in their dimensions"},
      {disagreement_status, "The ranks made different calls"},
  };
  if (status > 0) {
    return std::generic_category().message(status);
  }
  if (status < 0 && status >= last_netcdf_status && nc_strerror != nullptr) {
    return nc_strerror(status);
  }
  const auto found = meanings.find(status);
  return found == meanings.end() ? "Unknown status " + std::to_string(status) : found->second;
}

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
  require(method == PIO_INTERNAL_ERROR || method == PIO_BCAST_ERROR || method == PIO_RETURN_ERROR, PIO_EINVAL,
          method, " is not a way of handling errors");
  answer(former, handling);
  handling = method;
}

}  // namespace

Communicator::Communicator(MPI_Comm original) {
  require(original != MPI_COMM_NULL, PIO_EINVAL, "the communicator is MPI_COMM_NULL");
  MPI_Comm_dup(original, &comm_);
  MPI_Comm_set_errhandler(comm_, MPI_ERRORS_ARE_FATAL);
}

Communicator::~Communicator() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  if (finalized == 0) {
    MPI_Comm_free(&comm_);
  }
}

int Communicator::rank() const {
  int rank = 0;
  MPI_Comm_rank(comm_, &rank);
  return rank;
}

int Communicator::size() const {
  int size = 0;
  MPI_Comm_size(comm_, &size);
  return size;
}

// Most values are short, and go in one message with their size.
void Communicator::broadcast(int root, std::string& bytes) const {
  struct {
    std::uint64_t size;
    std::array<char, 248> start;
  } head{bytes.size(), {}};
  bytes.copy(head.start.data(), head.start.size());
  MPI_Bcast(&head, sizeof head, MPI_BYTE, root, comm_);
  require(head.size <= INT32_MAX, PIO_EINVAL, "a value of ", head.size, " bytes is too long");
  bytes.resize(head.size);
  if (head.size <= head.start.size()) {
    bytes.assign(head.start.data(), head.size);
  } else {
    MPI_Bcast(bytes.data(), static_cast<int>(head.size), MPI_BYTE, root, comm_);
  }
}

void Communicator::on(int root, const std::function<void()>& work) const {
  Failure outcome(PIO_NOERR, "");
  try {
    if (rank() == root) {
      work();
    }
  } catch (const std::exception&) {
    outcome = current_failure();
  }
  int status = outcome.status();
  MPI_Bcast(&status, 1, MPI_INT, root, comm_);
  if (status != PIO_NOERR) {
    std::string message = outcome.what();
    broadcast(root, message);
    throw Failure(status, message);
  }
}

Connection& System::job() {
  require(connection.has_value(), PIO_EBADID, "this rank does not belong to the I/O system");
  return *connection;
}

void OpenFile::require_writable() const {
  require(writable, PIO_EPERM, path, " was opened without PIO_WRITE");
}

void OpenFile::begin_definition() {
  require_writable();
  defining = defining || is_netcdf4();
}

Dimension& OpenFile::dimension(int dimid) {
  if (dimid < 0 || dimid >= std::ssize(dimensions)) {
    require(false, PIO_EBADDIM, path, " has no dimension number ", dimid);
  }
  return dimensions[dimid];
}

FileVariable& OpenFile::variable(int varid) {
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

Failure current_failure() {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure;
  } catch (const Error& error) {
    return {status_of(error.code()), error.what()};
  } catch (const std::system_error& error) {
    return {error.code().value(), error.what()};
  } catch (const std::bad_alloc& error) {
    return {PIO_ENOMEM, error.what()};
  } catch (const std::exception& error) {
    return {PIO_EINVAL, error.what()};
  }
}

void complain() {
  std::cerr << "millrace-pio: " + std::string(latest.what()) + " (status " + std::to_string(latest.status()) +
                   ")\n";
}

int guarded(const std::function<void()>& body) {
  return guarded_by(tables().default_handling, body);
}

int with_system(int iosysid, const std::function<void(System&)>& body) {
  System* system = tables().systems.find(iosysid);
  if (system == nullptr) {
    return guarded([&] { require(false, PIO_EBADID, "there is no I/O system ", iosysid); });
  }
  return guarded_by(system->handling, [&] { body(*system); });
}

int with_file(int ncid, const std::function<void(OpenFile&)>& body) {
  OpenFile* file = tables().files.find(ncid);
  if (file == nullptr) {
    return guarded([&] { require(false, PIO_EBADID, "there is no open file ", ncid); });
  }
  return guarded_by(file->system->handling, [&] { body(*file); });
}

int with_variable(int ncid, int varid, const std::function<void(OpenFile&, FileVariable&)>& body) {
  return with_file(ncid, [&](OpenFile& file) { body(file, file.variable(varid)); });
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
  guarded_by(PIO_INTERNAL_ERROR, [&] {
    if (PIOc_set_iosystem_error_handling(iosysid, method, &former) != PIO_NOERR) {
      throw Failure(latest);
    }
  });
  return former;
}

int PIOc_Set_File_Error_Handling(int ncid, int method) {
  int former = 0;
  guarded_by(PIO_INTERNAL_ERROR, [&] {
    OpenFile* file = tables().files.find(ncid);
    require(file != nullptr, PIO_EBADID, "there is no open file ", ncid);
    change_handling(file->system->handling, method, &former);
  });
  return former;
}
