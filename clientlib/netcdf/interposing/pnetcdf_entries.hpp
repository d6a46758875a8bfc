// What the interposed functions of PnetCDF share.
#pragma once

#include <atomic>

#include "clientlib/netcdf/interposing/interpose.hpp"
#include "clientlib/netcdf/interposing/layer.hpp"

namespace millrace::netcdf {

inline PnetcdfFile* served_pnetcdf_file(int ncid) {
  const Layer* const layer = loaded_layer();
  return layer != nullptr ? layer->find_pnetcdf_file(ncid) : nullptr;
}

// A process has one PnetCDF, and programs call it often.
inline void* pnetcdf_of(const void* caller) {
  static constinit std::atomic<void*> library = nullptr;
  if (library == nullptr) {
    library = library_with("ncmpi_inq_libvers", caller);
  }
  return library;
}

}  // namespace millrace::netcdf

#define MILLRACE_PNETCDF(name, ...) call_real(pnetcdf_of(MILLRACE_CALLER), #name, __VA_ARGS__)
