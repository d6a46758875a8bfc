// Decides which files of PnetCDF are served, and keeps them by their ids. Each function is a member of Layer.
#pragma once

#include "clientlib/netcdf/interposing/layer.hpp"

namespace millrace::netcdf {

std::optional<int> begin_pnetcdf_file(const Opening& opening);
PnetcdfFile* find_pnetcdf_file(int ncid);
void before_pnetcdf_reader_syncs(int ncid, void* library);
int end_pnetcdf_file(int ncid, bool aborts);

}  // namespace millrace::netcdf
