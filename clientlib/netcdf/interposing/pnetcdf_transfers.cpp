// PnetCDF's 810 puts and gets. The preprocessor makes one for each action, form and type.
#include "clientlib/netcdf/interposing/pnetcdf_entries.hpp"

namespace millrace::netcdf {

using Indices = const Offset*;
using IndexLists = const Offset* const*;

// A row of these tables gives a function some parameters, their names, and the statements that put them into
// `call`.
// clang-format off
#define ONE()   (int varid),           (varid),          call.varids = &varid;
#define ONE_var() (), (),
#define ONE_var1() (, Indices start), (, start), call.starts = &start;
#define ONE_vara() (, Indices start, Indices count), (, start, count), call.starts = &start; call.counts = &count;
#define ONE_vars() (, Indices start, Indices count, Indices stride), (, start, count, stride), \
  call.starts = &start; call.counts = &count; call.strides = &stride;
#define ONE_varm() (, Indices start, Indices count, Indices stride, Indices map), (, start, count, stride, map), \
  call.starts = &start; call.counts = &count; call.strides = &stride; call.maps = &map;
#define ONE_varn() (, int parts, IndexLists starts, IndexLists counts), (, parts, starts, counts), \
  call.parts = parts; call.starts = starts; call.counts = counts;
#define ONE_vard() (, MpiHandle file_type), (, file_type), call.file_type = file_type;
#define ONE_typed() (, const void* buffer), (, buffer), call.buffers = &buffer;
#define ONE_flexible() (, const void* buffer, Offset buffer_count, MpiHandle datatype), (, buffer, buffer_count, datatype), \
  call.buffers = &buffer; call.buffer_counts = &buffer_count; call.datatypes = &datatype;

#define MANY()  (int variables, const int* varids), (variables, varids), call.variables = variables; call.varids = varids;
#define MANY_var() (), (),
#define MANY_var1() (, IndexLists starts), (, starts), call.starts = starts;
#define MANY_vara() (, IndexLists starts, IndexLists counts), (, starts, counts), call.starts = starts; call.counts = counts;
#define MANY_vars() (, IndexLists starts, IndexLists counts, IndexLists strides), (, starts, counts, strides), \
  call.starts = starts; call.counts = counts; call.strides = strides;
#define MANY_varm() (, IndexLists starts, IndexLists counts, IndexLists strides, IndexLists maps), (, starts, counts, strides, maps), \
  call.starts = starts; call.counts = counts; call.strides = strides; call.maps = maps;
#define MANY_typed() (, const void* const* buffers), (, buffers), call.buffers = buffers;
#define MANY_flexible() (, const void* const* buffers, Indices buffer_counts, const void* datatypes), (, buffers, buffer_counts, datatypes), \
  call.buffers = buffers; call.buffer_counts = buffer_counts; call.datatypes = datatypes;

#define INDEPENDENT() (), (),
#define COLLECTIVE() (), (), call.is_collective = true;
#define NONBLOCKING() (, int* request), (, request), call.request = request;

// Each picks one column of a row.
#define UNGROUPED(...) __VA_ARGS__
#define PICK(column, ...) column(__VA_ARGS__)
#define PARAMETERS(parameters, names, statements) UNGROUPED parameters
#define NAMES(parameters, names, statements) UNGROUPED names
#define STATEMENTS(parameters, names, statements) statements
#define COLUMN(column, a, b, c, d) PICK(column, a()) PICK(column, b()) PICK(column, c()) PICK(column, d())

#define FUNCTION(name, action_, form_, type_, ...)                                                             \
  MILLRACE_INTERPOSE(name, int ncid, COLUMN(PARAMETERS, __VA_ARGS__)) {                                        \
    PnetcdfFile* const file = served_pnetcdf_file(ncid);                                                       \
    if (file == nullptr) {                                                                                     \
      return MILLRACE_PNETCDF(name, ncid, COLUMN(NAMES, __VA_ARGS__));                                         \
    }                                                                                                          \
    PnetcdfCall call{.action = PnetcdfCall::Action::action_, .form = PnetcdfCall::Form::form_, .type = type_}; \
    COLUMN(STATEMENTS, __VA_ARGS__)                                                                            \
    return file->transfer(call);                                                                               \
  }

#define BLOCKING(prefix, action, number, form, suffix, buffer, type)                                                \
  FUNCTION(ncmpi_##prefix##_##form##suffix, action, form, type, number, number##_##form, number##_##buffer, INDEPENDENT) \
  FUNCTION(ncmpi_##prefix##_##form##suffix##_all, action, form, type, number, number##_##form, number##_##buffer, COLLECTIVE)

#define OF_ONE_VARIABLE(form, suffix, buffer, type)                                          \
  BLOCKING(put, put, ONE, form, suffix, buffer, type)                                        \
  BLOCKING(get, get, ONE, form, suffix, buffer, type)                                        \
  FUNCTION(ncmpi_iput_##form##suffix, iput, form, type, ONE, ONE_##form, ONE_##buffer, NONBLOCKING) \
  FUNCTION(ncmpi_iget_##form##suffix, iget, form, type, ONE, ONE_##form, ONE_##buffer, NONBLOCKING) \
  FUNCTION(ncmpi_bput_##form##suffix, bput, form, type, ONE, ONE_##form, ONE_##buffer, NONBLOCKING)

#define OF_FORM(form, ...) \
  OF_ONE_VARIABLE(form, __VA_ARGS__) BLOCKING(mput, put, MANY, form, __VA_ARGS__) BLOCKING(mget, get, MANY, form, __VA_ARGS__)

// The arguments are the end of the names, the kind of buffer, and its nc_type.
#define OF_TYPE(...)                                                                    \
  OF_FORM(var, __VA_ARGS__) OF_FORM(var1, __VA_ARGS__) OF_FORM(vara, __VA_ARGS__)       \
  OF_FORM(vars, __VA_ARGS__) OF_FORM(varm, __VA_ARGS__) OF_ONE_VARIABLE(varn, __VA_ARGS__)

static_assert(sizeof(long) == 8);
OF_TYPE(, flexible, 0)
OF_TYPE(_schar, typed, 1)
OF_TYPE(_text, typed, 2)
OF_TYPE(_short, typed, 3)
OF_TYPE(_int, typed, 4)
OF_TYPE(_float, typed, 5)
OF_TYPE(_double, typed, 6)
OF_TYPE(_uchar, typed, 7)
OF_TYPE(_ushort, typed, 8)
OF_TYPE(_uint, typed, 9)
OF_TYPE(_long, typed, 10)
OF_TYPE(_longlong, typed, 10)
OF_TYPE(_ulonglong, typed, 11)
BLOCKING(put, put, ONE, vard, , flexible, 0)
BLOCKING(get, get, ONE, vard, , flexible, 0)
// clang-format on

}  // namespace millrace::netcdf
