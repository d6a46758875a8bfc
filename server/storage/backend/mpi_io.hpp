// Settings and hints for MPI-IO, through which PnetCDF writes headers and moves data.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace millrace::server {

// Call before MPI_Init: selects the MPI-IO implementation and its settings.
void configure_mpi_io();

using Hints = std::map<std::string, std::string>;

// The file's hints override the server's, which override our defaults. Throws if MPI could not hold a hint.
Hints merge_hints(const Hints& of_server, const Hints& of_file);

// Whether the hint makes PnetCDF place variables. Such a hint is safe only while a file is being created:
// later it changes a variable's offset without moving its data.
bool is_alignment_hint(std::string_view key);

// A value of PNETCDF_HINTS ("key=value;key=value") without those hints.
std::string without_alignment_hints(std::string_view hints);

}  // namespace millrace::server
