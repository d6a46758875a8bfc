#include "server/system/mpi_start.hpp"

#include <mpi.h>

#include <cstdlib>
#include <string_view>

namespace millrace::server {

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread exists yet.
bool start_mpi() {
  // The server inherits a GPU model's environment. Cray MPICH aborts a program that asks for GPU support and
  // is not linked for it, and one that picks its network card by a GPU without that support.
  ::unsetenv("MPICH_GPU_SUPPORT_ENABLED");
  if (const char* policy = std::getenv("MPICH_OFI_NIC_POLICY");
      policy != nullptr && std::string_view(policy) == "GPU") {
    ::unsetenv("MPICH_OFI_NIC_POLICY");
  }
  int granted = MPI_THREAD_SINGLE;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &granted);
  return granted >= MPI_THREAD_FUNNELED;
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace millrace::server
