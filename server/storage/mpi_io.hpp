// What MPI-IO must be told, so that it neither undoes our rearrangement nor hides an error.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace millrace::server {

using Hints = std::map<std::string, std::string>;

// The file's hints over the server's, over our own. Throws if MPI could not hold one of them.
Hints merge_hints(const Hints& of_server, const Hints& of_file);

// Whether the hint makes PnetCDF place variables. Such a hint is safe only while a file is being created:
// later it changes a variable's offset without moving its data.
bool is_alignment_hint(std::string_view key);

// A value of PNETCDF_HINTS ("key=value;key=value") without those hints.
std::string without_alignment_hints(std::string_view hints);

// Not collective. True under Open MPI's ompio, which reports a failed write as a success.
bool hides_write_errors();

}  // namespace millrace::server
