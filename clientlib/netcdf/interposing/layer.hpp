// What the interposed functions need of libmillrace_netcdf. They are in that library, and also in the small
// one that `millrace run --intercept` preloads, which loads the other only in a process that uses netCDF.
#pragma once

#include <optional>

#include "clientlib/guard/guard.hpp"
#include "clientlib/netcdf/interposing/pnetcdf_file.hpp"

namespace millrace::netcdf {

// A call that creates or opens a file.
struct Opening {
  void* library;  // the dlopen() handle of the caller's netCDF-C or PnetCDF
  const char* path;
  int mode;
  int* id;
  bool is_new;
  bool is_parallel = false;
  MpiHandle comm = 0;
  MpiHandle info = 0;
};

struct Layer {
  // These return netCDF's status, or nothing if the call is left to the real library.
  std::optional<int> (*begin_file)(const Opening& opening);
  std::optional<int> (*begin_pnetcdf_file)(const Opening& opening);

  PnetcdfFile* (*find_pnetcdf_file)(int ncid);  // or null
  int (*end_pnetcdf_file)(int ncid, bool aborts);

  // That call is a look at the file, which another process may have synced in the background.
  void (*before_reader_syncs)(int ncid, void* library);
  void (*before_pnetcdf_reader_syncs)(int ncid, void* library);

  // For the functions of netCDF-C that pass its dispatch table by. An id that is not ours stays as it is.
  int (*definitions_id)(int ncid);  // of the real file or of the outline
  int (*real_file_id)(int ncid);    // of the real file, if ours has been handed over
  bool (*is_created)(int ncid, int varid);

  // The preloaded library tells that its own functions are the guard, and since when they ask this one.
  void (*note_preloaded_guard)(bool receives_calls, bool from_the_start);
  void (*before_look)(const char* operation, detail::GuardedPath file);
  void (*before_listing)(const char* operation, detail::GuardedPath directory);
  bool (*before_change)(const char* operation, detail::GuardedPath file, detail::GuardedPath other);
  bool (*before_start)(const char* operation);
  bool (*before_exec)();
};

constexpr const char* layer_symbol = "millrace_netcdf_layer";

// Both may be null. Each of the two libraries defines them.
const Layer* loaded_layer();
const Layer* load_layer();

}  // namespace millrace::netcdf
