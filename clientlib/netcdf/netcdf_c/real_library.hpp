// The netCDF-C that the model has loaded.
#pragma once

#include "clientlib/netcdf/serving/real_calls.hpp"
#include "millrace/types.hpp"

namespace millrace::netcdf {

struct RealLibrary {
  // Any member is null if the library lacks it.
  explicit RealLibrary(void* library);
  bool is_complete() const;

  const NC_Dispatch* table_for(Format format) const {
    return is_netcdf4(format) ? *hdf5_table : *classic_table;
  }

  RealCalls calls;
  decltype(&nc__create) create;
  decltype(&nc__open) open;
  decltype(&nc_close) close;
  decltype(&nc_abort) abort;
  decltype(&nc_inq_format) inq_format;
  decltype(&nc_inq_format_extended) inq_format_extended;
  decltype(&nc_def_user_format) def_user_format;
  decltype(&nc_inq_user_format) inq_user_format;
  const NC_Dispatch* const* classic_table;
  const NC_Dispatch* const* hdf5_table;

  // What its own dispatch tables use. Converting and quantizing with its function gives its very bits.
  decltype(NC_Dispatch::put_vars) put_by_elements;
  decltype(NC_Dispatch::get_vars) get_by_elements;
  decltype(NC_Dispatch::put_varm) put_mapped;
  decltype(NC_Dispatch::get_varm) get_mapped;
  int (*convert)(const void* from, void* to, nc_type from_type, nc_type to_type, std::size_t count,
                 int* out_of_range, const void* fill, int is_classic, int quantize_mode, int digits);
};

Format format_of(const RealLibrary& library, int id);

}  // namespace millrace::netcdf
