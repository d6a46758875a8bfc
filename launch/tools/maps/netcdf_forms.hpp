// Decompositions in netCDF files: ParallelIO's form, which holds one, and E3SM-IO's, which holds several.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "launch/tools/maps/map.hpp"
#include "millrace/millrace.hpp"

namespace millrace::launch {

// The map called `label` ("D3"), or all of them if that is empty. Each is named by its label, if it has one.
std::vector<Map> read_netcdf_maps(const File& file, const std::string& label);

// In ParallelIO's form, from a job of one rank.
void write_netcdf_map(const Map& map, Connection& io, const std::filesystem::path& path);

}  // namespace millrace::launch
