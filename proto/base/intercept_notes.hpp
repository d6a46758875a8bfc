// The file in which the processes of a model tell `millrace run --intercept` who wrote their netCDF files.
// Each line has a number of files, a library, and served_note or the reason why that library wrote them.
#pragma once

#include <string>
#include <string_view>

namespace millrace::proto {

constexpr std::string_view netcdf_c = "netCDF-C";
constexpr std::string_view pnetcdf = "PnetCDF";
constexpr std::string_view served_note = "served";

inline std::string intercept_notes_of(const std::string& contact) {
  return contact + ".netcdf";
}

}  // namespace millrace::proto
