// The dispatch table through which netCDF-C brings the model's calls to a ServedFile.
#pragma once

#include "clientlib/netcdf/netcdf_c/real_library.hpp"

namespace millrace::netcdf {

// Registers the table as a user-defined format. Returns false if the library refuses it, or has no place for
// it.
bool register_table(const RealLibrary& library);

}  // namespace millrace::netcdf
