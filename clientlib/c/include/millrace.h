// The client library for C. It offers the calls of <millrace/millrace.hpp>, under the same rules.
//
// A call returns MILLRACE_OK, or the kind of failure, which millrace_error_message() then describes. Calls
// that change something are collective unless they say otherwise; inquiries are local. Indices count from 0,
// and dimensions are listed slowest first.
//
// A struct with a `struct_size` may grow in later releases: set that field to the struct's sizeof. In
// options, zero is the default of every other field, and a NULL pointer stands for all the defaults.
#ifndef MILLRACE_H
#define MILLRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

// ---- Constants ----

typedef int millrace_status;
enum {
  MILLRACE_OK,
  MILLRACE_ERROR_INVALID,       // an argument or a call that makes no sense here
  MILLRACE_ERROR_NOT_FOUND,     // no such file, directory, variable, dimension or attribute
  MILLRACE_ERROR_EXISTS,        // the file or the name is taken
  MILLRACE_ERROR_BOUNDS,        // an index, a record or a slab outside the variable
  MILLRACE_ERROR_RANGE,         // a value that the target type cannot hold
  MILLRACE_ERROR_UNSUPPORTED,   // valid netCDF that this format, or Millrace, cannot hold
  MILLRACE_ERROR_DENIED,        // no permission, a read-only file, or a path that has a writer
  MILLRACE_ERROR_BAD_FILE,      // not netCDF, truncated or damaged
  MILLRACE_ERROR_STORAGE,       // the file system or a file-format library failed
  MILLRACE_ERROR_DISAGREEMENT,  // the ranks of a job made different calls
  MILLRACE_ERROR_CONNECTION,    // the server or a rank is gone, or refused the job
  MILLRACE_ERROR_MEMORY = 100,  // this process could not allocate
  MILLRACE_ERROR_INTERRUPTED,   // while_waiting asked to stop
  MILLRACE_ERROR_SYSTEM         // anything else
};

// netCDF's atomic types, with netCDF's numbers. Elements of MILLRACE_STRING are `const char*`.
typedef int millrace_type;
enum {
  MILLRACE_INT8 = 1,
  MILLRACE_TEXT,
  MILLRACE_INT16,
  MILLRACE_INT32,
  MILLRACE_FLOAT32,
  MILLRACE_FLOAT64,
  MILLRACE_UINT8,
  MILLRACE_UINT16,
  MILLRACE_UINT32,
  MILLRACE_INT64,
  MILLRACE_UINT64,
  MILLRACE_STRING
};

typedef int millrace_format;
enum { MILLRACE_CDF1 = 1, MILLRACE_CDF2, MILLRACE_CDF5, MILLRACE_NETCDF4, MILLRACE_NETCDF4_CLASSIC };

typedef int millrace_mode;
enum { MILLRACE_MODE_READ, MILLRACE_MODE_APPEND };

typedef int millrace_rearranger;
enum { MILLRACE_REARRANGER_AUTOMATIC, MILLRACE_REARRANGER_BOX, MILLRACE_REARRANGER_SUBSET };

typedef int millrace_transport;
enum {
  MILLRACE_TRANSPORT_AUTOMATIC = 1,
  MILLRACE_TRANSPORT_IPC,
  MILLRACE_TRANSPORT_TCP,
  MILLRACE_TRANSPORT_SHM
};

typedef int millrace_codec;
enum { MILLRACE_UNCOMPRESSED, MILLRACE_DEFLATE, MILLRACE_ZSTD };

#define MILLRACE_UNLIMITED INT64_MIN  // as the length of a dimension
#define MILLRACE_NO_RECORD INT64_MIN  // as the record of a variable that has none
#define MILLRACE_MAX_DIMENSIONS 32
#define MILLRACE_JOB_ID_SIZE 32

// ---- Handles ----
// They are values, and may be copied. One that is zero, or whose object is gone, is refused. A file's groups,
// dimensions and variables go when it is closed, and everything of a connection goes when that ends.

// clang-format off
typedef struct millrace_connection    { uint64_t id; } millrace_connection;
typedef struct millrace_decomposition { uint64_t id; } millrace_decomposition;
typedef struct millrace_pending       { uint64_t id; } millrace_pending;
typedef struct millrace_dimension     { uint64_t id; } millrace_dimension;
typedef struct millrace_attributes    { uint64_t id; } millrace_attributes;
typedef struct millrace_file          { millrace_attributes attributes; } millrace_file;
typedef struct millrace_group         { millrace_attributes attributes; } millrace_group;
typedef struct millrace_variable      { millrace_attributes attributes; } millrace_variable;
typedef struct millrace_streams       { millrace_attributes attributes; } millrace_streams;
typedef struct millrace_field         { millrace_attributes attributes; } millrace_field;
typedef struct millrace_grid          { uint64_t id; } millrace_grid;
// clang-format on

// ---- Failures ----

// Describes this thread's latest failure, and lasts until its next one.
const char* millrace_error_message(void);

// ---- Connecting ----

// A setting that is left out comes from its MILLRACE_* variable, or else has its default.
typedef struct millrace_connect_options {
  size_t struct_size;
  const char* job;  // the same on every rank, and unique to this launch
  int rank;
  int size;             // 0 takes job, rank and size from the launcher's environment
  const char* contact;  // the server's contact file
  uint64_t staging;     // this rank's budget in bytes
  millrace_transport transport;
  int timeout_ms;                   // for the server to appear, or to answer
  const char* save_decompositions;  // a directory that gets a file for each decomposition

  // Called about ten times a second while a call waits, and must not call the library. True fails the job.
  bool (*while_waiting)(void* context);
  void* context;
} millrace_connect_options;

typedef struct millrace_connection_info {
  size_t struct_size;
  int rank;
  int size;
  int aggregators;
  double blocked_seconds;  // that this rank has spent inside the library
  uint64_t bytes_written;
  uint64_t bytes_read;
} millrace_connection_info;

// Waits for the server, not for the other ranks. For an MPI communicator, include <millrace_mpi.h>.
millrace_status millrace_connect(const millrace_connect_options* options, millrace_connection* io);

// For a model whose ranks can share a string: one of them makes an id that no other launch has, and each
// connects with it. The job is named after `options->job`, if that is given, and the id.
millrace_status millrace_fresh_job_id(char id[MILLRACE_JOB_ID_SIZE]);
millrace_status millrace_connect_as(const char* id, int rank, int size,
                                    const millrace_connect_options* options, millrace_connection* io);

millrace_status millrace_inquire_connection(millrace_connection io, millrace_connection_info* info);

// Closes the files that are still open, waits for everything, and returns any failure not yet seen. The
// connection ends whatever the outcome.
millrace_status millrace_finish(millrace_connection io);

// Ends the connection at once, and leaves its open files unpublished. Not collective.
millrace_status millrace_disconnect(millrace_connection io);

// ---- Decompositions ----

// A rectangle of the global array, which lies in the rank's buffer inside a margin of halo cells. Each array
// has one entry for each dimension.
typedef struct millrace_box {
  const int64_t* start;
  const int64_t* count;
  const int64_t* halo;        // the margin before the box; none if NULL
  const int64_t* halo_after;  // the margin after it; as `halo` if NULL
} millrace_box;

typedef struct millrace_decomposition_options {
  size_t struct_size;
  millrace_rearranger rearranger;
  int reserved;
} millrace_decomposition_options;

typedef struct millrace_decomposition_info {
  size_t struct_size;
  size_t local_size;  // the elements in this rank's buffers, skipped ones and halos included
  int ndims;
  int64_t shape[MILLRACE_MAX_DIMENSIONS];
} millrace_decomposition_info;

// `indices` gives each local element's place in the flattened array, or is negative to skip it.
millrace_status millrace_decompose(millrace_connection io, int ndims, const int64_t shape[],
                                   const int64_t indices[], size_t count,
                                   const millrace_decomposition_options* options,
                                   millrace_decomposition* cells);

// The boxes lie one after another in the rank's buffer.
millrace_status millrace_decompose_boxes(millrace_connection io, int ndims, const int64_t shape[],
                                         const millrace_box boxes[], size_t count,
                                         const millrace_decomposition_options* options,
                                         millrace_decomposition* cells);

millrace_status millrace_inquire_decomposition(millrace_decomposition cells,
                                               millrace_decomposition_info* info);

// Waits. Writes every rank's map to a file in ParallelIO's netCDF form.
millrace_status millrace_save_decomposition(millrace_decomposition cells, const char* path);

// Writes that were made with it still complete.
millrace_status millrace_free_decomposition(millrace_decomposition cells);

// ---- Files ----

typedef struct millrace_create_options {
  size_t struct_size;
  millrace_format format;    // MILLRACE_CDF5 if 0
  bool no_clobber;           // refuse a path that exists
  bool publish_at_sync;      // take the real name at the first sync, not at close
  int64_t header_reserve;    // bytes left free in a classic header; 64 KiB if 0, none if negative
  int64_t stripe_size;       // 0 leaves it to the server
  int stripe_count;          // likewise; -1 takes all storage targets
  const char* const* hints;  // for MPI-IO: "key=value", ending with NULL
} millrace_create_options;

typedef struct millrace_open_options {
  size_t struct_size;
  millrace_mode mode;
  int64_t stripe_size;
  const char* const* hints;

  // With MILLRACE_MODE_READ: fetch what the model is likely to read next. A read or a get_all whose values
  // have arrived is then a local copy, and does not wait for the other ranks.
  bool read_ahead;
  char reserved[7];  // in place of padding, which a later release could not tell from an option
} millrace_open_options;

// The strings in this struct and the other infos last until their file is closed.
typedef struct millrace_file_info {
  size_t struct_size;
  const char* path;
  millrace_format format;
  size_t groups;  // not counting the root
  size_t dimensions;
  size_t variables;
} millrace_file_info;

// Rank 0's path counts, relative to its working directory. Creating does not wait; opening does.
millrace_status millrace_create(millrace_connection io, const char* path,
                                const millrace_create_options* options, millrace_file* file);
millrace_status millrace_open(millrace_connection io, const char* path, const millrace_open_options* options,
                              millrace_file* file);

millrace_status millrace_inquire_file(millrace_file file, millrace_file_info* info);

// Waits until the server has carried out every call so far. It flushes nothing.
millrace_status millrace_check(millrace_file file);

// When these succeed, all that was written is on storage. A new file is NAME.partial until its close
// succeeds. A close ends the handle whatever the outcome.
millrace_status millrace_sync(millrace_file file);
millrace_status millrace_close(millrace_file file);

// These do not wait. `pending` may be NULL: millrace_finish() reports an outcome that nobody waited for.
millrace_status millrace_sync_async(millrace_file file, millrace_pending* pending);
millrace_status millrace_close_async(millrace_file file, millrace_pending* pending);
millrace_status millrace_ready(millrace_pending pending, bool* ready);
millrace_status millrace_wait(millrace_pending pending);  // returns the outcome, and ends the handle

// Closes the file without publishing it, and does not wait.
millrace_status millrace_abandon(millrace_file file);

// ---- Groups, dimensions and variables ----

typedef struct millrace_compression {
  millrace_codec codec;
  int level;  // if 0: 1 for deflate, 3 for zstd
  bool no_shuffle;
} millrace_compression;

// All but the fill value need netCDF-4.
typedef struct millrace_variable_options {
  size_t struct_size;
  const void* fill_value;   // one element
  millrace_type fill_type;  // the type of that element; the variable's if 0
  int keep_bits;            // mantissa bits to keep (lossy); all if 0
  millrace_compression compression;
  const int64_t* chunks;  // a length for each dimension; the server chooses one that is 0, and all if NULL
} millrace_variable_options;

typedef struct millrace_group_info {
  size_t struct_size;
  const char* name;
} millrace_group_info;

typedef struct millrace_dimension_info {
  size_t struct_size;
  const char* name;
  size_t index;  // for millrace_dimension_at()
  bool unlimited;
  int64_t length;  // records that other ranks put count from the next sync
} millrace_dimension_info;

typedef struct millrace_variable_info {
  size_t struct_size;
  const char* name;
  size_t index;             // for millrace_variable_at()
  const char* unsupported;  // NULL, or the kind of user-defined type that keeps its values from being read
  millrace_type type;       // 0 if unsupported
  int ndims;
  int keep_bits;
  millrace_compression compression;
  bool has_records;  // its first dimension is unlimited
  bool has_chunks;   // the user set them, or an opened file has them
  millrace_dimension dimensions[MILLRACE_MAX_DIMENSIONS];
  int64_t shape[MILLRACE_MAX_DIMENSIONS];
  int64_t chunks[MILLRACE_MAX_DIMENSIONS];
} millrace_variable_info;

// In netCDF-4 a name may be a path, "forecast/T", which adds the groups on it. The last argument of these and
// of the lookups below may be NULL.
millrace_status millrace_add_group(millrace_file file, const char* name, millrace_group* group);
millrace_status millrace_add_dimension(millrace_file file, const char* name, int64_t length,
                                       millrace_dimension* dimension);
millrace_status millrace_add_variable(millrace_file file, const char* name, millrace_type type, int ndims,
                                      const millrace_dimension dimensions[],
                                      const millrace_variable_options* options, millrace_variable* variable);

// MILLRACE_ERROR_NOT_FOUND if there is none.
millrace_status millrace_find_group(millrace_file file, const char* name, millrace_group* group);
millrace_status millrace_find_dimension(millrace_file file, const char* name, millrace_dimension* dimension);
millrace_status millrace_find_variable(millrace_file file, const char* name, millrace_variable* variable);

// In the order of their definition.
millrace_status millrace_group_at(millrace_file file, size_t index, millrace_group* group);
millrace_status millrace_dimension_at(millrace_file file, size_t index, millrace_dimension* dimension);
millrace_status millrace_variable_at(millrace_file file, size_t index, millrace_variable* variable);

millrace_status millrace_inquire_group(millrace_group group, millrace_group_info* info);
millrace_status millrace_inquire_dimension(millrace_dimension dimension, millrace_dimension_info* info);
millrace_status millrace_inquire_variable(millrace_variable variable, millrace_variable_info* info);

// _FillValue, or netCDF's default. For MILLRACE_STRING, `value` points to a char* that the caller must
// free().
millrace_status millrace_get_fill_value(millrace_variable variable, millrace_type type, void* value);

// Until the first write.
millrace_status millrace_set_chunks(millrace_variable variable, int ndims, const int64_t chunks[]);
millrace_status millrace_set_compression(millrace_variable variable, millrace_compression compression);
millrace_status millrace_set_keep_bits(millrace_variable variable, int keep_bits);

// ---- Attributes ----
// `owner` is the `attributes` of a file, a group or a variable. Rank 0's values are the ones stored. Text,
// and a list of strings, come back as one block that the caller must free(). A list ends with NULL, and the
// pointer to its `count` may be NULL.

millrace_status millrace_set_attribute(millrace_attributes owner, const char* name, millrace_type type,
                                       const void* values, size_t count);
millrace_status millrace_set_attribute_text(millrace_attributes owner, const char* name, const char* text);
millrace_status millrace_remove_attribute(millrace_attributes owner, const char* name);

millrace_status millrace_attribute_names(millrace_attributes owner, char*** names, size_t* count);

// MILLRACE_ERROR_NOT_FOUND if there is none. `type` and `count` may be NULL.
millrace_status millrace_inquire_attribute(millrace_attributes owner, const char* name, millrace_type* type,
                                           size_t* count);

// `count` must be the attribute's.
millrace_status millrace_get_attribute(millrace_attributes owner, const char* name, millrace_type type,
                                       void* values, size_t count);
millrace_status millrace_get_attribute_text(millrace_attributes owner, const char* name, char** text);
millrace_status millrace_get_attribute_strings(millrace_attributes owner, const char* name, char*** strings,
                                               size_t* count);

// ---- Values ----
// `type` and `count` describe the caller's buffer. Numbers are converted to and from the variable's type.

// Copies the values and returns: they may be reused at once, and are durable after a sync or a close.
millrace_status millrace_write(millrace_variable variable, millrace_decomposition cells, millrace_type type,
                               const void* values, size_t count, int64_t record);

// Waits for all ranks, unless the values were fetched ahead. Skipped elements and halos keep their values.
millrace_status millrace_read(millrace_variable variable, millrace_decomposition cells, millrace_type type,
                              void* values, size_t count, int64_t record);

// Starts to fetch this record of every variable that fits the decomposition, or with MILLRACE_NO_RECORD every
// such variable that has none, as far as the room for reading ahead holds them. Reading one of them with this
// decomposition is then a local copy. It does nothing past the last record, or if the file is writable.
millrace_status millrace_prefetch(millrace_file file, millrace_decomposition cells, int64_t record);

// A rectangular part of a variable. A NULL slab is all of it.
typedef struct millrace_slab {
  int ndims;              // the entries in each array
  const int64_t* start;   // the origin if NULL
  const int64_t* count;   // to the end if NULL, except that a put covers as many records as it has values for
  const int64_t* stride;  // 1 if NULL
} millrace_slab;

// As millrace_write() and millrace_read(), for a region of the variable, in which the decomposition's cells
// lie in C order. A NULL `count` in the region, or a NULL region, stands for the decomposition's shape, and 1
// along any dimensions before those. Cells outside the region keep their values.
millrace_status millrace_write_region(millrace_variable variable, millrace_decomposition cells,
                                      millrace_type type, const void* values, size_t count,
                                      const millrace_slab* region);
millrace_status millrace_read_region(millrace_variable variable, millrace_decomposition cells,
                                     millrace_type type, void* values, size_t count,
                                     const millrace_slab* region);

// Independent: any one rank may call these. Text shorter than its slab is padded with NULs.
millrace_status millrace_put(millrace_variable variable, millrace_type type, const void* values, size_t count,
                             const millrace_slab* slab);
millrace_status millrace_get(millrace_variable variable, millrace_type type, void* values, size_t count,
                             const millrace_slab* slab);
millrace_status millrace_get_strings(millrace_variable variable, char*** strings, size_t* count,
                                     const millrace_slab* slab);

// Collective: rank 0's values are stored, and every rank receives what is read.
millrace_status millrace_put_all(millrace_variable variable, millrace_type type, const void* values,
                                 size_t count, const millrace_slab* slab);
millrace_status millrace_get_all(millrace_variable variable, millrace_type type, void* values, size_t count,
                                 const millrace_slab* slab);
millrace_status millrace_get_strings_all(millrace_variable variable, char*** strings, size_t* count,
                                         const millrace_slab* slab);

// The elements that a get of `slab` returns.
millrace_status millrace_count(millrace_variable variable, const millrace_slab* slab, size_t* count);

// ---- Streams ----
// The model sends its fields at every step, and a TOML file says what is stored. Grids, fields and attributes
// are defined before the first advance or checkpoint. The `attributes` of streams, which are global, and of a
// field can be set but not read. Grids and fields go when their streams are closed.

typedef struct millrace_streams_options {
  size_t struct_size;
  const char* calendar;  // one of CF's; "standard" if NULL
  const char* start;     // "1850-01-01" or "1850-01-01 06:00:00"; the checkpoint's time if NULL
  const char* const*
      keys;             // each "name=value", for the names in braces in the streams' paths; ends with NULL
  const char* restart;  // a checkpoint to go on from
} millrace_streams_options;

typedef struct millrace_field_options {
  size_t struct_size;
  const double* fill_value;  // marks a missing cell; if it is null, NaN does
} millrace_field_options;

// Has the server read the stream file, and waits.
millrace_status millrace_open_streams(millrace_connection io, const char* path,
                                      const millrace_streams_options* options, millrace_streams* streams);

// One name for each dimension of the decomposition, which must not be freed before the streams are closed.
millrace_status millrace_add_grid(millrace_streams streams, millrace_decomposition cells, int ndims,
                                  const char* const* dimensions, millrace_grid* grid);

millrace_status millrace_add_field(millrace_streams streams, const char* name, millrace_grid grid,
                                   const millrace_field_options* options, millrace_field* field);

// These two copy their values, which go into every file that uses their dimensions. Every rank gives all the
// values of a coordinate. `field` may be NULL.
millrace_status millrace_add_static_field(millrace_streams streams, const char* name, millrace_grid grid,
                                          millrace_type type, const void* values, size_t count,
                                          const millrace_field_options* options, millrace_field* field);
millrace_status millrace_add_coordinate(millrace_streams streams, const char* name, int ndims,
                                        const char* const* dimensions, const int64_t shape[],
                                        millrace_type type, const void* values, size_t count,
                                        millrace_field* field);

// Stores the windows that ended with the last step, and begins a step of this length.
millrace_status millrace_advance(millrace_streams streams, double seconds);

// Local. The end of the present step, as `start` takes it, in a block that the caller must free().
millrace_status millrace_streams_time(millrace_streams streams, char** text);

// Local, and the same on every rank: whether any stream uses a send in this step.
millrace_status millrace_wanted(millrace_field field, bool* wanted);

// The state at the end of the step, at most once in a step. The values may be reused at once.
millrace_status millrace_send(millrace_field field, millrace_type type, const void* values, size_t count);

// Ends the step, waits until all records are on storage, and saves the unfinished windows.
millrace_status millrace_checkpoint(millrace_streams streams, const char* path);

// Ends the step, and waits until all files are closed. millrace_finish() does this for streams that are still
// open.
millrace_status millrace_close_streams(millrace_streams streams);

// Not collective. Stores nothing more, not even the present step.
millrace_status millrace_abandon_streams(millrace_streams streams);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
