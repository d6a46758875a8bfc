// Joining from an MPI communicator. This header is all inline: the library itself does not link MPI.
#pragma once

#include <mpi.h>

#include <array>
#include <utility>

#include "millrace/millrace.hpp"

namespace millrace {

// Collective over `comm`. The job is named after `options.job`, if that is given, and is unique in any case.
inline Connection connect(MPI_Comm comm, ConnectOptions options = {}) {
  MPI_Comm_rank(comm, &options.rank);
  MPI_Comm_size(comm, &options.size);
  std::array<char, 64> id{};
  if (options.rank == 0) {
    fresh_job_id().copy(id.data(), id.size() - 1);
  }
  MPI_Bcast(id.data(), static_cast<int>(id.size()), MPI_CHAR, 0, comm);
  options.job += (options.job.empty() ? "" : "-") + std::string(id.data());
  return connect(options);
}

}  // namespace millrace
