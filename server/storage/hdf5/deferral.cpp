#include "server/storage/hdf5/deferral.hpp"

#include <dlfcn.h>
#include <mpi.h>

#include <cerrno>

#include "proto/errors.hpp"
#include "server/storage/descriptor.hpp"

namespace millrace::server::hdf5 {
namespace {

thread_local Deferral* current = nullptr;

// A profiler that is preloaded, such as Darshan, comes between us and the MPI library.
template <class Function>
Function* next(const char* name, Function* in_library) {
  void* const found = ::dlsym(RTLD_NEXT, name);
  return found != nullptr ? reinterpret_cast<Function*>(found) : in_library;
}

template <class Call>
int deferring(Call call) {
  if (current == nullptr) {
    return call();
  }
  errno = 0;
  current->note(call());
  return MPI_SUCCESS;
}

}  // namespace

Deferral::Deferral(bool distrustful) : distrustful_(distrustful) {
  current = this;
}

Deferral::~Deferral() {
  current = nullptr;
}

void Deferral::note(int result) {
  const int error_number = errno;
  if (failed() || (result == MPI_SUCCESS && !distrustful_)) {
    return;
  }
  if (is_storage_fault(error_number)) {
    reason_ = proto::system_reason(error_number);
  } else if (result != MPI_SUCCESS) {
    int length = 0;
    reason_.resize(MPI_MAX_ERROR_STRING);
    MPI_Error_string(result, reason_.data(), &length);
    reason_.resize(static_cast<std::size_t>(length));
  }
}

void check_deferred(std::string_view action, std::string_view name) {
  if (current != nullptr && current->failed()) {
    proto::fail(ErrorCode::storage, "cannot ", action, " '", name, "': ", current->reason());
  }
}

#pragma GCC visibility push(default)
extern "C" {

int MPI_File_write_at(MPI_File file, MPI_Offset offset, const void* values, int count, MPI_Datatype type,
                      MPI_Status* status) {
  static auto* const write = next("MPI_File_write_at", PMPI_File_write_at);
  const auto failed = [] { return current != nullptr && current->failed(); };
  const int result =
      failed() ? MPI_SUCCESS : deferring([&] { return write(file, offset, values, count, type, status); });
  if (failed() && status != MPI_STATUS_IGNORE) {
    MPI_Status_set_elements(status, type, count);
  }
  return result;
}

int MPI_File_set_size(MPI_File file, MPI_Offset size) {
  static auto* const resize = next("MPI_File_set_size", PMPI_File_set_size);
  return deferring([&] { return resize(file, size); });
}

int MPI_File_sync(MPI_File file) {
  static auto* const sync = next("MPI_File_sync", PMPI_File_sync);
  return deferring([&] { return sync(file); });
}
}
#pragma GCC visibility pop

}  // namespace millrace::server::hdf5
