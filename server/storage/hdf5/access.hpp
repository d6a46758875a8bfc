// Which aggregators have a file open, and how HDF5 is set up for that.
#pragma once

#include <mpi.h>

#include <cstdint>

#include "server/storage/backend.hpp"
#include "server/storage/hdf5/handle.hpp"

namespace millrace::server::hdf5 {

struct Access {
  enum class Kind : std::uint8_t {
    closed,
    reading,  // each aggregator by itself
    shared,   // all of them, through parallel HDF5
    single,   // the owner alone
  };

  Kind kind = Kind::closed;
  std::uint32_t owner = 0;
  bool aligned = false;  // large allocations start on stripe boundaries

  bool operator==(const Access&) const = default;
};

Handle access_properties(const Access& access, const BackendOptions& options, MPI_Comm comm);

}  // namespace millrace::server::hdf5
