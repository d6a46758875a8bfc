// The functions of netCDF-C that Millrace defines in its place. All others reach a served file through the
// dispatch table.
#include "clientlib/netcdf/interposing/interpose.hpp"
#include "clientlib/netcdf/interposing/layer.hpp"

namespace millrace::netcdf {
namespace {

// netCDF's numbers.
constexpr int write_mode = 0x0001;
constexpr int late_definition_status = -123;

void* netcdf_of(const void* caller) {
  return library_with("nc_inq_libvers", caller);
}

// A program that only reads by itself needs no layer.
std::optional<int> begin_in_layer(const Opening& opening) {
  const bool may_be_served = opening.is_new || opening.is_parallel || (opening.mode & write_mode) != 0;
  const Layer* const layer = opening.library == nullptr ? nullptr
                             : may_be_served            ? load_layer()
                                                        : loaded_layer();
  return layer != nullptr ? layer->begin_file(opening) : std::nullopt;
}

int create_for(const void* caller, const char* path, int mode, std::size_t initial, std::size_t* hint,
               int* ncid) {
  void* const library = netcdf_of(caller);
  const auto status =
      begin_in_layer({.library = library, .path = path, .mode = mode, .id = ncid, .is_new = true});
  return status ? *status : call_real(library, "nc__create", path, mode, initial, hint, ncid);
}

int open_for(const void* caller, const char* path, int mode, std::size_t* hint, int* ncid) {
  void* const library = netcdf_of(caller);
  const auto status =
      begin_in_layer({.library = library, .path = path, .mode = mode, .id = ncid, .is_new = false});
  return status ? *status : call_real(library, "nc__open", path, mode, hint, ncid);
}

int begin_parallel(void* library, bool is_new, const char* path, int mode, MpiHandle comm, MpiHandle info,
                   int* ncid) {
  const auto status = begin_in_layer({.library = library,
                                      .path = path,
                                      .mode = mode,
                                      .id = ncid,
                                      .is_new = is_new,
                                      .is_parallel = true,
                                      .comm = comm,
                                      .info = info});
  return status ? *status
                : call_real(library, is_new ? "nc_create_par" : "nc_open_par", path, mode, comm, info, ncid);
}

// An MPI that lacks the function has the same handles in both languages.
MpiHandle from_fortran(void* library, const char* function, int handle) {
  const auto convert =
      reinterpret_cast<MpiHandle (*)(int)>(library != nullptr ? dlsym(library, function) : nullptr);
  return convert != nullptr ? convert(handle) : handle;
}

int begin_from_fortran(void* library, bool is_new, const char* path, int mode, int comm, int info,
                       int* ncid) {
  return begin_parallel(library, is_new, path, mode, from_fortran(library, "MPI_Comm_f2c", comm),
                        from_fortran(library, "MPI_Info_f2c", info), ncid);
}

int in_definitions(int ncid) {
  return loaded_layer() != nullptr ? loaded_layer()->definitions_id(ncid) : ncid;
}

int in_real_file(int ncid) {
  return loaded_layer() != nullptr ? loaded_layer()->real_file_id(ncid) : ncid;
}

}  // namespace

#define MILLRACE_REAL(name, ...) call_real(netcdf_of(MILLRACE_CALLER), #name, __VA_ARGS__)

MILLRACE_INTERPOSE(nc_create, const char* path, int mode, int* ncid) {
  return create_for(MILLRACE_CALLER, path, mode, 0, nullptr, ncid);
}

MILLRACE_INTERPOSE(nc__create, const char* path, int mode, std::size_t initial, std::size_t* hint,
                   int* ncid) {
  return create_for(MILLRACE_CALLER, path, mode, initial, hint, ncid);
}

MILLRACE_INTERPOSE(nc_open, const char* path, int mode, int* ncid) {
  return open_for(MILLRACE_CALLER, path, mode, nullptr, ncid);
}

MILLRACE_INTERPOSE(nc__open, const char* path, int mode, std::size_t* hint, int* ncid) {
  return open_for(MILLRACE_CALLER, path, mode, hint, ncid);
}

MILLRACE_INTERPOSE(nc_create_par, const char* path, int mode, MpiHandle comm, MpiHandle info, int* ncid) {
  return begin_parallel(netcdf_of(MILLRACE_CALLER), true, path, mode, comm, info, ncid);
}

MILLRACE_INTERPOSE(nc_open_par, const char* path, int mode, MpiHandle comm, MpiHandle info, int* ncid) {
  return begin_parallel(netcdf_of(MILLRACE_CALLER), false, path, mode, comm, info, ncid);
}

MILLRACE_INTERPOSE(nc_create_par_fortran, const char* path, int mode, int comm, int info, int* ncid) {
  return begin_from_fortran(netcdf_of(MILLRACE_CALLER), true, path, mode, comm, info, ncid);
}

MILLRACE_INTERPOSE(nc_open_par_fortran, const char* path, int mode, int comm, int info, int* ncid) {
  return begin_from_fortran(netcdf_of(MILLRACE_CALLER), false, path, mode, comm, info, ncid);
}

MILLRACE_INTERPOSE(nc_sync, int ncid) {
  void* const library = netcdf_of(MILLRACE_CALLER);
  if (library != nullptr && loaded_layer() != nullptr) {
    loaded_layer()->before_reader_syncs(ncid, library);
  }
  return call_real(library, "nc_sync", ncid);
}

// Fortran's calls for chunks.
MILLRACE_INTERPOSE(nc_def_var_chunking_ints, int ncid, int varid, int storage, int* chunks) {
  if (loaded_layer() != nullptr && loaded_layer()->is_created(ncid, varid)) {
    return late_definition_status;
  }
  return MILLRACE_REAL(nc_def_var_chunking_ints, in_definitions(ncid), varid, storage, chunks);
}

MILLRACE_INTERPOSE(nc_inq_var_chunking_ints, int ncid, int varid, int* storage, int* chunks) {
  return MILLRACE_REAL(nc_inq_var_chunking_ints, in_definitions(ncid), varid, storage, chunks);
}

MILLRACE_INTERPOSE(nc_set_var_chunk_cache_ints, int ncid, int varid, int size, int slots, int preemption) {
  return MILLRACE_REAL(nc_set_var_chunk_cache_ints, in_definitions(ncid), varid, size, slots, preemption);
}

MILLRACE_INTERPOSE(nc_get_var_chunk_cache_ints, int ncid, int varid, int* size, int* slots, int* preemption) {
  return MILLRACE_REAL(nc_get_var_chunk_cache_ints, in_definitions(ncid), varid, size, slots, preemption);
}

// The calls that look user-defined types up by themselves.
MILLRACE_INTERPOSE(nc_copy_att, int from, int from_varid, const char* name, int to, int to_varid) {
  return MILLRACE_REAL(nc_copy_att, in_real_file(from), from_varid, name, in_real_file(to), to_varid);
}

MILLRACE_INTERPOSE(nc_reclaim_data, int ncid, int type, void* values, std::size_t count) {
  return MILLRACE_REAL(nc_reclaim_data, in_definitions(ncid), type, values, count);
}

MILLRACE_INTERPOSE(nc_reclaim_data_all, int ncid, int type, void* values, std::size_t count) {
  return MILLRACE_REAL(nc_reclaim_data_all, in_definitions(ncid), type, values, count);
}

MILLRACE_INTERPOSE(nc_copy_data, int ncid, int type, const void* values, std::size_t count, void* copy) {
  return MILLRACE_REAL(nc_copy_data, in_definitions(ncid), type, values, count, copy);
}

MILLRACE_INTERPOSE(nc_copy_data_all, int ncid, int type, const void* values, std::size_t count, void** copy) {
  return MILLRACE_REAL(nc_copy_data_all, in_definitions(ncid), type, values, count, copy);
}

}  // namespace millrace::netcdf
