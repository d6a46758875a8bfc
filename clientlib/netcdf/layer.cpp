// What libmillrace_netcdf offers to the interposed functions.
#include "clientlib/netcdf/interposing/layer.hpp"

#include "clientlib/netcdf/netcdf_c/opening.hpp"
#include "clientlib/netcdf/pnetcdf/open_files.hpp"
#include "clientlib/netcdf/serving/process.hpp"

namespace millrace::netcdf {

using detail::Guard;

extern "C" [[gnu::visibility("default")]] constinit const Layer millrace_netcdf_layer{
    .begin_file = begin_file,
    .begin_pnetcdf_file = begin_pnetcdf_file,
    .find_pnetcdf_file = find_pnetcdf_file,
    .end_pnetcdf_file = end_pnetcdf_file,
    .before_reader_syncs = before_reader_syncs,
    .before_pnetcdf_reader_syncs = before_pnetcdf_reader_syncs,
    .definitions_id = definitions_id,
    .real_file_id = real_file_id,
    .is_created = is_created,
    .note_preloaded_guard =
        [](bool receives_calls, bool from_the_start) {
          note_guarding({.receives_calls = receives_calls, .from_the_start = from_the_start});
        },
    .before_look =
        [](const char* operation, detail::GuardedPath file) {
          if (!Guard::is_idle()) {
            Guard::before_look(operation, file);
          }
        },
    .before_listing = Guard::before_listing,
    .before_change =
        [](const char* operation, detail::GuardedPath file, detail::GuardedPath other) {
          return Guard::ignores_changes() || Guard::before_change(operation, file, other);
        },
    .before_start = Guard::before_start,
    .before_exec = Guard::before_exec};

const Layer* loaded_layer() {
  return &millrace_netcdf_layer;
}

const Layer* load_layer() {
  return &millrace_netcdf_layer;
}

}  // namespace millrace::netcdf
