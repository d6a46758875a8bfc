// Why netCDF-C itself writes a file, and the notes from which `millrace run --intercept` says so.
#pragma once

#include <string>
#include <string_view>

#include "proto/base/intercept_notes.hpp"

namespace millrace::netcdf {

// Each follows "netCDF-C itself wrote 3 files".
namespace reason {
constexpr std::string_view in_memory = "in memory, at a URL or in a format of the program's own";
constexpr std::string_view other_release = "because its release is before 4.9, or it lacks netCDF-4";
constexpr std::string_view no_server = "because the server could not be reached, or had its limit of jobs";
constexpr std::string_view forked = "in a forked process";
constexpr std::string_view open_twice = "that the program had open twice";
constexpr std::string_view name_used = "whose name the program used while it had the file open";
constexpr std::string_view user_type = "with a user-defined type";
constexpr std::string_view storage =
    "with checksums, compact storage, another byte order, or a filter but deflate and zstd";
constexpr std::string_view renamed = "in which a group, a dimension or a variable of netCDF-4 was renamed";
constexpr std::string_view unusual = "with a definition or a call that Millrace does not carry out";
constexpr std::string_view too_large = "whose variables are larger than the free space";
constexpr std::string_view safe_mode = "because PNETCDF_SAFE_MODE has it compare the ranks' arguments";
constexpr std::string_view left_open = "that the program left open at its end";
}  // namespace reason

// Thrown where the server cannot do as netCDF-C would. The file is then handed over to that.
struct Unserved {
  std::string_view reason;
  std::string cause{};  // in the client library's words, if that has refused
};

void note_served(std::string_view library, int files = 1);  // -1 for one that is handed over
void note_unserved(std::string_view library, std::string_view reason);

}  // namespace millrace::netcdf
