/* ParallelIO's C interface, served by Millrace. docs/parallelio.md lists what is offered and what differs. */
#ifndef MILLRACE_PIO_H
#define MILLRACE_PIO_H

/* Programs written for ParallelIO count on this header to bring in these others. */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Only for the NC_ names that such programs use. The library itself needs no netCDF. */
#if __has_include(<netcdf.h>)
#include <netcdf.h>
#else
typedef int nc_type;
#endif

#include "pio_constants.h"

#define PIO_Offset MPI_Offset
#define PIO_OFFSET MPI_OFFSET

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* I/O systems. */
int PIOc_Init_Intracomm(MPI_Comm comm, int num_iotasks, int stride, int base, int rearranger, int* iosysid);
int PIOc_init_async(MPI_Comm world, int num_io_procs, int io_procs[], int component_count,
                    int component_sizes[], int** component_procs, MPI_Comm* io_comm, MPI_Comm comp_comms[],
                    int rearranger, int iosysids[]);
int PIOc_init_async_from_comms(MPI_Comm world, int component_count, MPI_Comm comp_comms[], MPI_Comm io_comm,
                               int rearranger, int iosysids[]);
int PIOc_free_iosystem(int iosysid);
int PIOc_finalize(int iosysid);
int PIOc_iosystem_is_active(int iosysid, bool* active);
int PIOc_get_numiotasks(int iosysid, int* count);
int PIOc_iam_iotask(int iosysid, bool* answer);
int PIOc_iotask_rank(int iosysid, int* rank);
int PIOc_iotype_available(int iotype);
int PIOc_set_hint(int iosysid, const char* hint, const char* value);

/* Errors. `text` has room for PIO_MAX_NAME + 1 bytes. The last two return the former method. */
int PIOc_strerror(int status, char* text);
int PIOc_set_iosystem_error_handling(int iosysid, int method, int* former);
int PIOc_Set_IOSystem_Error_Handling(int iosysid, int method);
int PIOc_Set_File_Error_Handling(int ncid, int method);

/* Files. */
int PIOc_createfile(int iosysid, int* ncid, int* iotype, const char* path, int mode);
int PIOc_create(int iosysid, const char* path, int mode, int* ncid);
int PIOc_openfile(int iosysid, int* ncid, int* iotype, const char* path, int mode);
int PIOc_openfile2(int iosysid, int* ncid, int* iotype, const char* path, int mode);
int PIOc_open(int iosysid, const char* path, int mode, int* ncid);
int PIOc_redef(int ncid);
int PIOc_enddef(int ncid);
int PIOc_sync(int ncid);
int PIOc_closefile(int ncid);
int PIOc_deletefile(int iosysid, const char* path);
int PIOc_File_is_Open(int ncid);
int PIOc_set_fill(int ncid, int mode, int* former);

/* In every inquiry, a null pointer leaves that answer out. */
int PIOc_inq(int ncid, int* ndims, int* nvars, int* natts, int* unlimited);
int PIOc_inq_ndims(int ncid, int* ndims);
int PIOc_inq_nvars(int ncid, int* nvars);
int PIOc_inq_natts(int ncid, int* natts);
int PIOc_inq_unlimdim(int ncid, int* dimid);
int PIOc_inq_unlimdims(int ncid, int* count, int dimids[]);
int PIOc_inq_format(int ncid, int* format);
int PIOc_inq_type(int ncid, nc_type type, char* name, PIO_Offset* size);

/* Dimensions. */
int PIOc_def_dim(int ncid, const char* name, PIO_Offset length, int* dimid);
int PIOc_inq_dim(int ncid, int dimid, char* name, PIO_Offset* length);
int PIOc_inq_dimid(int ncid, const char* name, int* dimid);
int PIOc_inq_dimname(int ncid, int dimid, char* name);
int PIOc_inq_dimlen(int ncid, int dimid, PIO_Offset* length);

/* Variables. */
int PIOc_def_var(int ncid, const char* name, nc_type type, int ndims, const int dimids[], int* varid);
int PIOc_inq_var(int ncid, int varid, char* name, nc_type* type, int* ndims, int dimids[], int* natts);
int PIOc_inq_varid(int ncid, const char* name, int* varid);
int PIOc_inq_varname(int ncid, int varid, char* name);
int PIOc_inq_vartype(int ncid, int varid, nc_type* type);
int PIOc_inq_varndims(int ncid, int varid, int* ndims);
int PIOc_inq_vardimid(int ncid, int varid, int dimids[]);
int PIOc_inq_varnatts(int ncid, int varid, int* natts);
int PIOc_def_var_fill(int ncid, int varid, int mode, const void* value);
int PIOc_inq_var_fill(int ncid, int varid, int* no_fill, void* value);

int PIOc_rename_dim(int ncid, int dimid, const char* name);
int PIOc_rename_var(int ncid, int varid, const char* name);

/* How a netCDF-4 variable is stored. */
int PIOc_def_var_chunking(int ncid, int varid, int storage, const PIO_Offset chunks[]);
int PIOc_inq_var_chunking(int ncid, int varid, int* storage, PIO_Offset chunks[]);
int PIOc_def_var_deflate(int ncid, int varid, int shuffle, int deflate, int level);
int PIOc_inq_var_deflate(int ncid, int varid, int* shuffle, int* deflate, int* level);
int PIOc_def_var_zstandard(int ncid, int varid, int level);
int PIOc_inq_var_zstandard(int ncid, int varid, int* zstandard, int* level);
int PIOc_def_var_quantize(int ncid, int varid, int method, int bits);
int PIOc_inq_var_quantize(int ncid, int varid, int* method, int* bits);
int PIOc_def_var_endian(int ncid, int varid, int order);
int PIOc_inq_var_endian(int ncid, int varid, int* order);

/* `id` is HDF5's. The answer PIO_ENOFILTER is no failure, and never ends the program. */
int PIOc_inq_filter_avail(int ncid, unsigned int id);

/* Attributes. */
int PIOc_put_att(int ncid, int varid, const char* name, nc_type type, PIO_Offset length, const void* values);
int PIOc_put_att_text(int ncid, int varid, const char* name, PIO_Offset length, const char* text);
int PIOc_get_att(int ncid, int varid, const char* name, void* values);
int PIOc_get_att_text(int ncid, int varid, const char* name, char* text);
int PIOc_inq_att(int ncid, int varid, const char* name, nc_type* type, PIO_Offset* length);
int PIOc_inq_atttype(int ncid, int varid, const char* name, nc_type* type);
int PIOc_inq_attlen(int ncid, int varid, const char* name, PIO_Offset* length);
int PIOc_inq_attid(int ncid, int varid, const char* name, int* number);
int PIOc_inq_attname(int ncid, int varid, int number, char* name);
int PIOc_rename_att(int ncid, int varid, const char* name, const char* new_name);
int PIOc_copy_att(int from_ncid, int from_varid, const char* name, int to_ncid, int to_varid);
int PIOc_del_att(int ncid, int varid, const char* name);

/* Decompositions. The map of PIOc_init_decomp counts from 0, and the others from 1. */
int PIOc_init_decomp(int iosysid, int type, int ndims, const int shape[], int length, const PIO_Offset map[],
                     int* ioid, int rearranger, const PIO_Offset iostart[], const PIO_Offset iocount[]);
int PIOc_InitDecomp(int iosysid, int type, int ndims, const int shape[], int length, const PIO_Offset map[],
                    int* ioid, const int* rearranger, const PIO_Offset iostart[], const PIO_Offset iocount[]);
int PIOc_InitDecomp_ReadOnly(int iosysid, int type, int ndims, const int shape[], int length,
                             const PIO_Offset map[], int* ioid, const int* rearranger,
                             const PIO_Offset iostart[], const PIO_Offset iocount[]);
int PIOc_InitDecomp_bc(int iosysid, int type, int ndims, const int shape[], const long start[],
                       const long count[], int* ioid);
int PIOc_get_local_array_size(int ioid);
int PIOc_freedecomp(int iosysid, int ioid);

/* Decomposition files. The caller frees the two arrays that PIOc_readmap allocates. */
int PIOc_writemap(const char* path, int ndims, const int shape[], PIO_Offset length, PIO_Offset map[],
                  MPI_Comm comm);
int PIOc_readmap(const char* path, int* ndims, int** shape, PIO_Offset* length, PIO_Offset** map,
                 MPI_Comm comm);
int PIOc_write_decomp(const char* path, int iosysid, int ioid, MPI_Comm comm);
int PIOc_write_nc_decomp(int iosysid, const char* path, int mode, int ioid, char* title, char* history,
                         int fortran_order);
int PIOc_read_nc_decomp(int iosysid, const char* path, int* ioid, MPI_Comm comm, int type, char* title,
                        char* history, int* fortran_order);

/* Distributed arrays. A write copies `values`, which may be reused at once. */
int PIOc_setframe(int ncid, int varid, int frame);
int PIOc_advanceframe(int ncid, int varid);
int PIOc_write_darray(int ncid, int varid, int ioid, PIO_Offset length, void* values, void* fill);
int PIOc_write_darray_multi(int ncid, const int varids[], int ioid, int nvars, PIO_Offset length,
                            void* values, const int frames[], void** fills, bool flush);
int PIOc_read_darray(int ncid, int varid, int ioid, PIO_Offset length, void* values);

/* Tuning that changes nothing here. */
int PIOc_set_rearr_opts(int iosysid, int comm_type, int direction, bool handshake_out, bool isend_out,
                        int pending_out, bool handshake_in, bool isend_in, int pending_in);
int PIOc_set_blocksize(int bytes);
PIO_Offset PIOc_set_buffer_size_limit(PIO_Offset bytes);
int PIOc_set_log_level(int level);
int PIOc_set_global_log_level(int iosysid, int level);
int PIOc_set_chunk_cache(int iosysid, int iotype, PIO_Offset bytes, PIO_Offset slots, float preemption);
int PIOc_get_chunk_cache(int iosysid, int iotype, PIO_Offset* bytes, PIO_Offset* slots, float* preemption);
int PIOc_set_var_chunk_cache(int ncid, int varid, PIO_Offset bytes, PIO_Offset slots, float preemption);
int PIOc_get_var_chunk_cache(int ncid, int varid, PIO_Offset* bytes, PIO_Offset* slots, float* preemption);

/* The typed families, such as PIOc_put_vara_double. With no suffix, the values have the variable's type. */
// clang-format off
#define MILLRACE_PIO_NUMBERS(X) \
  X(_schar, signed char)        \
  X(_short, short)              \
  X(_int, int)                  \
  X(_long, long)                \
  X(_longlong, long long)       \
  X(_uchar, unsigned char)      \
  X(_ushort, unsigned short)    \
  X(_uint, unsigned int)        \
  X(_ulonglong, unsigned long long) \
  X(_float, float)              \
  X(_double, double)
#define MILLRACE_PIO_ELEMENTS(X) \
  MILLRACE_PIO_NUMBERS(X)        \
  X(_text, char)                 \
  X(, void)
// clang-format on

#define MILLRACE_PIO_DECLARE(suffix, T)                                                            \
  int PIOc_put_att##suffix(int ncid, int varid, const char* name, nc_type type, PIO_Offset length, \
                           const T* values);                                                       \
  int PIOc_get_att##suffix(int ncid, int varid, const char* name, T* values);
MILLRACE_PIO_NUMBERS(MILLRACE_PIO_DECLARE)
#undef MILLRACE_PIO_DECLARE

#define MILLRACE_PIO_DECLARE(suffix, T)                                                            \
  int PIOc_put_var##suffix(int ncid, int varid, const T* values);                                  \
  int PIOc_get_var##suffix(int ncid, int varid, T* values);                                        \
  int PIOc_put_var1##suffix(int ncid, int varid, const PIO_Offset* index, const T* value);         \
  int PIOc_get_var1##suffix(int ncid, int varid, const PIO_Offset* index, T* value);               \
  int PIOc_put_vara##suffix(int ncid, int varid, const PIO_Offset* start, const PIO_Offset* count, \
                            const T* values);                                                      \
  int PIOc_get_vara##suffix(int ncid, int varid, const PIO_Offset* start, const PIO_Offset* count, \
                            T* values);                                                            \
  int PIOc_put_vars##suffix(int ncid, int varid, const PIO_Offset* start, const PIO_Offset* count, \
                            const PIO_Offset* stride, const T* values);                            \
  int PIOc_get_vars##suffix(int ncid, int varid, const PIO_Offset* start, const PIO_Offset* count, \
                            const PIO_Offset* stride, T* values);                                  \
  int PIOc_put_vard##suffix(int ncid, int varid, int ioid, PIO_Offset frame, const T* values);     \
  int PIOc_get_vard##suffix(int ncid, int varid, int ioid, PIO_Offset frame, T* values);
MILLRACE_PIO_ELEMENTS(MILLRACE_PIO_DECLARE)
#undef MILLRACE_PIO_DECLARE

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
