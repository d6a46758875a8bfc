// The functions of PnetCDF that Millrace defines in its place, apart from puts and gets.
#include "clientlib/netcdf/interposing/pnetcdf_entries.hpp"

namespace millrace::netcdf {
namespace {

int begin_pnetcdf(const void* caller, bool is_new, MpiHandle comm, const char* path, int mode, MpiHandle info,
                  int* ncid) {
  void* const library = pnetcdf_of(caller);
  const Layer* const layer = library != nullptr ? load_layer() : nullptr;
  const Opening opening{.library = library,
                        .path = path,
                        .mode = mode,
                        .id = ncid,
                        .is_new = is_new,
                        .is_parallel = true,
                        .comm = comm,
                        .info = info};
  const std::optional<int> status = layer != nullptr ? layer->begin_pnetcdf_file(opening) : std::nullopt;
  return status ? *status
                : call_real(library, is_new ? "ncmpi_create" : "ncmpi_open", comm, path, mode, info, ncid);
}

int with_bytes_moved(int status, int ncid, bool by_gets, Offset* bytes) {
  if (PnetcdfFile* const file = served_pnetcdf_file(ncid);
      file != nullptr && status == 0 && bytes != nullptr) {
    *bytes += file->bytes_moved(by_gets);
  }
  return status;
}

// An attribute with a number out of range is stored too.
int after_attribute(int status, int ncid, int varid) {
  constexpr int range_status = -60;
  if (PnetcdfFile* const file = served_pnetcdf_file(ncid);
      file != nullptr && (status == 0 || status == range_status)) {
    file->note_attributes(varid);
  }
  return status;
}

int after_renaming(int status, int ncid, bool of_variable, int id, const char* name) {
  if (PnetcdfFile* const file = served_pnetcdf_file(ncid); file != nullptr && status == 0) {
    file->note_name(of_variable, id, name);
  }
  return status;
}

}  // namespace

MILLRACE_INTERPOSE(ncmpi_create, MpiHandle comm, const char* path, int mode, MpiHandle info, int* ncid) {
  return begin_pnetcdf(MILLRACE_CALLER, true, comm, path, mode, info, ncid);
}

MILLRACE_INTERPOSE(ncmpi_open, MpiHandle comm, const char* path, int mode, MpiHandle info, int* ncid) {
  return begin_pnetcdf(MILLRACE_CALLER, false, comm, path, mode, info, ncid);
}

MILLRACE_INTERPOSE(ncmpi_sync, int ncid) {
  if (PnetcdfFile* const file = served_pnetcdf_file(ncid)) {
    return file->sync();
  }
  void* const library = pnetcdf_of(MILLRACE_CALLER);
  if (library != nullptr && loaded_layer() != nullptr) {
    loaded_layer()->before_pnetcdf_reader_syncs(ncid, library);
  }
  return call_real(library, "ncmpi_sync", ncid);
}

// The arguments are the function's parameters after the ncid, their names, and what a served file does in its
// place.
#define MILLRACE_LIST(...) __VA_OPT__(, ) __VA_ARGS__
#define MILLRACE_SERVED(name, parameters, arguments, served)                                  \
  MILLRACE_INTERPOSE(name, int ncid MILLRACE_LIST parameters) {                               \
    PnetcdfFile* const file = served_pnetcdf_file(ncid);                                      \
    return file != nullptr ? (served) : MILLRACE_PNETCDF(name, ncid MILLRACE_LIST arguments); \
  }

// The same for a call that the real library carries out first, with the result `status`.
#define MILLRACE_FOLLOWED(name, parameters, arguments, after)                \
  MILLRACE_INTERPOSE(name, int ncid MILLRACE_LIST parameters) {              \
    const int status = MILLRACE_PNETCDF(name, ncid MILLRACE_LIST arguments); \
    return after;                                                            \
  }

#define MILLRACE_PUT_ATT(name)                                                               \
  MILLRACE_FOLLOWED(name, (int varid, Name att, int type, Offset count, const void* values), \
                    (varid, att, type, count, values), after_attribute(status, ncid, varid))

using Name = const char*;

// clang-format off
MILLRACE_SERVED(ncmpi_close, (), (), loaded_layer()->end_pnetcdf_file(ncid, false))
MILLRACE_SERVED(ncmpi_abort, (), (), loaded_layer()->end_pnetcdf_file(ncid, true))
MILLRACE_SERVED(ncmpi_redef, (), (), file->redef())
MILLRACE_SERVED(ncmpi_enddef, (), (), file->enddef(0, 0, 0, 0))
MILLRACE_SERVED(ncmpi__enddef, (Offset a, Offset b, Offset c, Offset d), (a, b, c, d), file->enddef(a, b, c, d))
MILLRACE_SERVED(ncmpi_begin_indep_data, (), (), file->set_independent(true))
MILLRACE_SERVED(ncmpi_end_indep_data, (), (), file->set_independent(false))
MILLRACE_SERVED(ncmpi_sync_numrecs, (), (), file->sync_numrecs())

MILLRACE_SERVED(ncmpi_wait, (int count, int* ids, int* statuses), (count, ids, statuses), file->wait(false, count, ids, statuses))
MILLRACE_SERVED(ncmpi_wait_all, (int count, int* ids, int* statuses), (count, ids, statuses), file->wait(true, count, ids, statuses))
MILLRACE_SERVED(ncmpi_cancel, (int count, int* ids, int* statuses), (count, ids, statuses), file->cancel(count, ids, statuses))
MILLRACE_SERVED(ncmpi_inq_nreqs, (int* count), (count), file->inq_nreqs(count))
MILLRACE_SERVED(ncmpi_buffer_attach, (Offset bytes), (bytes), file->buffer_attach(bytes))
MILLRACE_SERVED(ncmpi_buffer_detach, (), (), file->buffer_detach())
MILLRACE_SERVED(ncmpi_inq_buffer_usage, (Offset* bytes), (bytes), file->inq_buffer(bytes, nullptr))
MILLRACE_SERVED(ncmpi_inq_buffer_size, (Offset* bytes), (bytes), file->inq_buffer(nullptr, bytes))

MILLRACE_SERVED(ncmpi_set_fill, (int mode, int* former), (mode, former), file->set_fill(mode, former))
MILLRACE_SERVED(ncmpi_def_var_fill, (int varid, int off, const void* fill), (varid, off, fill), file->def_var_fill(varid, off, fill))
MILLRACE_SERVED(ncmpi_inq_var_fill, (int varid, int* off, void* fill), (varid, off, fill), file->inq_var_fill(varid, off, fill))
MILLRACE_SERVED(ncmpi_fill_var_rec, (int varid, Offset record), (varid, record), file->fill_var_rec(varid, record))

MILLRACE_SERVED(ncmpi_inq_dim, (int dimid, char* name, Offset* length), (dimid, name, length), file->inq_dim(dimid, name, length))
MILLRACE_SERVED(ncmpi_inq_dimlen, (int dimid, Offset* length), (dimid, length), file->inq_dim(dimid, nullptr, length))
MILLRACE_SERVED(ncmpi_inq_path, (int* length, char* path), (length, path), file->inq_path(length, path))
MILLRACE_FOLLOWED(ncmpi_inq_put_size, (Offset* bytes), (bytes), with_bytes_moved(status, ncid, false, bytes))
MILLRACE_FOLLOWED(ncmpi_inq_get_size, (Offset* bytes), (bytes), with_bytes_moved(status, ncid, true, bytes))

MILLRACE_FOLLOWED(ncmpi_rename_dim, (int id, Name name), (id, name), after_renaming(status, ncid, false, id, name))
MILLRACE_FOLLOWED(ncmpi_rename_var, (int id, Name name), (id, name), after_renaming(status, ncid, true, id, name))
MILLRACE_FOLLOWED(ncmpi_rename_att, (int varid, Name att, Name name), (varid, att, name), after_attribute(status, ncid, varid))
MILLRACE_FOLLOWED(ncmpi_del_att, (int varid, Name att), (varid, att), after_attribute(status, ncid, varid))
MILLRACE_FOLLOWED(ncmpi_copy_att, (int varid, Name att, int to, int to_varid), (varid, att, to, to_varid), after_attribute(status, to, to_varid))
MILLRACE_FOLLOWED(ncmpi_put_att_text, (int varid, Name att, Offset count, Name text), (varid, att, count, text), after_attribute(status, ncid, varid))
MILLRACE_PUT_ATT(ncmpi_put_att)
MILLRACE_PUT_ATT(ncmpi_put_att_schar)
MILLRACE_PUT_ATT(ncmpi_put_att_uchar)
MILLRACE_PUT_ATT(ncmpi_put_att_short)
MILLRACE_PUT_ATT(ncmpi_put_att_ushort)
MILLRACE_PUT_ATT(ncmpi_put_att_int)
MILLRACE_PUT_ATT(ncmpi_put_att_uint)
MILLRACE_PUT_ATT(ncmpi_put_att_long)
MILLRACE_PUT_ATT(ncmpi_put_att_float)
MILLRACE_PUT_ATT(ncmpi_put_att_double)
MILLRACE_PUT_ATT(ncmpi_put_att_longlong)
MILLRACE_PUT_ATT(ncmpi_put_att_ulonglong)
// clang-format on

}  // namespace millrace::netcdf
