// The served files, by their ncids.
#pragma once

#include <memory>

#include "clientlib/netcdf/netcdf_c/served_file.hpp"

namespace millrace::netcdf {

constexpr int file_bits = ~0xffff;  // of an ncid; the others name a group

// Gives the file an ncid, and keeps it until it is taken.
int add_served_file(std::unique_ptr<ServedFile> file, const char* given_path);
std::unique_ptr<ServedFile> take_served_file(int ncid);
void keep_served_file(int ncid, std::unique_ptr<ServedFile> file);  // whose close has failed

ServedFile* find_served_file(int ncid);  // or null
std::vector<ServedFile*> served_files();

}  // namespace millrace::netcdf
