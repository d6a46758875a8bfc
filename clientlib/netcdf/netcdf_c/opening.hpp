// Decides which files of netCDF-C are served. Each function is a member of Layer.
#pragma once

#include "clientlib/netcdf/interposing/layer.hpp"

namespace millrace::netcdf {

std::optional<int> begin_file(const Opening& opening);
void before_reader_syncs(int ncid, void* library);
int definitions_id(int ncid);
int real_file_id(int ncid);
bool is_created(int ncid, int varid);

}  // namespace millrace::netcdf
