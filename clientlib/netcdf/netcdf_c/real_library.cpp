#include "clientlib/netcdf/netcdf_c/real_library.hpp"

namespace millrace::netcdf {

RealLibrary::RealLibrary(void* library) : calls{library} {
  calls.find("nc__create", create);
  calls.find("nc__open", open);
  calls.find("nc_close", close);
  calls.find("nc_abort", abort);
  calls.find("nc_inq_format", inq_format);
  calls.find("nc_inq_format_extended", inq_format_extended);
  calls.find("nc_def_user_format", def_user_format);
  calls.find("nc_inq_user_format", inq_user_format);
  calls.find("NC3_dispatch_table", classic_table);
  calls.find("HDF5_dispatch_table", hdf5_table);
  calls.find("NCDEFAULT_put_vars", put_by_elements);
  calls.find("NCDEFAULT_get_vars", get_by_elements);
  calls.find("NCDEFAULT_put_varm", put_mapped);
  calls.find("NCDEFAULT_get_varm", get_mapped);
  calls.find("nc4_convert_type", convert);
}

bool RealLibrary::is_complete() const {
  return create && open && close && abort && inq_format && inq_format_extended && def_user_format &&
         inq_user_format && classic_table && hdf5_table && put_by_elements && get_by_elements && put_mapped &&
         get_mapped && convert;
}

Format format_of(const RealLibrary& library, int id) {
  int format = 0;
  check(library.inq_format(id, &format));
  switch (format) {
    case NC_FORMAT_CLASSIC:
      return Format::cdf1;
    case NC_FORMAT_64BIT_OFFSET:
      return Format::cdf2;
    case NC_FORMAT_64BIT_DATA:
      return Format::cdf5;
    case NC_FORMAT_NETCDF4_CLASSIC:
      return Format::netcdf4_classic;
    default:
      return Format::netcdf4;
  }
}

}  // namespace millrace::netcdf
