#include "server/storage/versions.hpp"

#include <hdf5.h>
#include <pnetcdf.h>

#include "proto/base/errors.hpp"

namespace millrace::server {

LibraryVersions find_library_versions() {
  unsigned major = 0;
  unsigned minor = 0;
  unsigned release = 0;
  H5get_libversion(&major, &minor, &release);
  const std::string pnetcdf = ncmpi_inq_libvers();
  return {.pnetcdf = pnetcdf.substr(0, pnetcdf.find(' ')),
          .hdf5 = proto::concat(major, ".", minor, ".", release),
          .hdf5_built_for = proto::concat(H5_VERS_MAJOR, ".", H5_VERS_MINOR)};
}

}  // namespace millrace::server
