// Which releases of the format libraries this process has loaded.
#pragma once

#include <string>

namespace millrace::server {

struct LibraryVersions {
  std::string pnetcdf;
  std::string hdf5;            // major.minor.release
  std::string hdf5_built_for;  // major.minor
};

LibraryVersions find_library_versions();

}  // namespace millrace::server
