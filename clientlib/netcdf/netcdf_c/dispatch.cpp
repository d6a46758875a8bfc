#include "clientlib/netcdf/netcdf_c/dispatch.hpp"

#include "clientlib/netcdf/netcdf_c/slots.hpp"

namespace millrace::netcdf {
namespace {

template <auto Slot, auto Action>
int act(int ncid) {
  return change<Slot>(ncid, [](ServedFile& file) {
    (file.*Action)();
    return NC_NOERR;
  });
}

int enddef(int ncid, std::size_t header_room, std::size_t alignment, std::size_t record_room,
           std::size_t record_alignment) {
  return change<&Slots::_enddef>(
      ncid,
      [&](ServedFile& file) {
        file.enddef(header_room);
        return NC_NOERR;
      },
      header_room, alignment, record_room, record_alignment);
}

int set_fill(int ncid, int mode, int* former) {
  return change<&Slots::set_fill>(
      ncid,
      [&](ServedFile& file) {
        const int before = file.set_fill(mode);
        if (former != nullptr) {
          *former = before;
        }
        return NC_NOERR;
      },
      mode, former);
}

// The real library's own function ends a file of its own, because that also frees its id.
int end_file(int ncid, void (ServedFile::*served)(), decltype(&nc_close) RealLibrary::*real) try {
  const OneCall alone;
  ServedFile* const found = find_served_file(ncid);
  require(found != nullptr, NC_EBADID);
  require((ncid & ~file_bits) == 0, NC_EBADGRPID);
  std::unique_ptr<ServedFile> file = take_served_file(ncid);
  require(!file->is_lost(), NC_EIO);
  try {
    if (!file->is_handed_over()) {
      file->job().writer().flush();
      (*file.*served)();
      return NC_NOERR;
    }
  } catch (const Unserved& unserved) {
    file->hand_over(unserved.reason);
  }
  if (ParallelReader* const reader = file->reader()) {
    reader->close();
  }
  const int status = (file->library().*real)(file->real(ncid).id);
  if (status != NC_NOERR && real == &RealLibrary::close) {
    keep_served_file(ncid, std::move(file));
  }
  return status;
} catch (...) {
  return current_status();
}

int put_vars(int ncid, int varid, const std::size_t* start, const std::size_t* count,
             const std::ptrdiff_t* stride, const void* values, nc_type type) {
  return change<&Slots::put_vars>(
      ncid,
      [&](ServedFile& file) { return put_values(file, ncid, varid, start, count, stride, values, type); },
      varid, start, count, stride, values, type);
}

int put_vara(int ncid, int varid, const std::size_t* start, const std::size_t* count, const void* values,
             nc_type type) {
  return change<&Slots::put_vara>(
      ncid,
      [&](ServedFile& file) { return put_values(file, ncid, varid, start, count, nullptr, values, type); },
      varid, start, count, values, type);
}

std::optional<int> read_in_parallel(int ncid, int varid, const std::size_t* start, const std::size_t* count,
                                    const std::ptrdiff_t* stride, void* values, nc_type type) try {
  const OneCall alone;
  ServedFile* const file = find_served_file(ncid);
  if (file == nullptr || file->reader() == nullptr || !file->is_collective(ncid, varid)) {
    return std::nullopt;
  }
  return file->reader()->get(file->real(ncid), varid, start, count, stride, values, type);
} catch (...) {
  return current_status();
}

int get_vars(int ncid, int varid, const std::size_t* start, const std::size_t* count,
             const std::ptrdiff_t* stride, void* values, nc_type type) {
  const std::optional<int> status = read_in_parallel(ncid, varid, start, count, stride, values, type);
  return status ? *status
                : change<&Slots::get_vars>(
                      ncid,
                      [&](ServedFile& file) {
                        return get_values(file, ncid, varid, start, count, stride, values, type);
                      },
                      varid, start, count, stride, values, type);
}

int get_vara(int ncid, int varid, const std::size_t* start, const std::size_t* count, void* values,
             nc_type type) {
  const std::optional<int> status = read_in_parallel(ncid, varid, start, count, nullptr, values, type);
  return status ? *status
                : change<&Slots::get_vara>(
                      ncid,
                      [&](ServedFile& file) {
                        return get_values(file, ncid, varid, start, count, nullptr, values, type);
                      },
                      varid, start, count, values, type);
}

NC_Dispatch make_table(const RealLibrary& library) {
  NC_Dispatch table{.model = NC_FORMATX_UDF1, .dispatch_version = NC_DISPATCH_VERSION};
  table.create = [](const char*, int, std::size_t, int, std::size_t*, void*, const NC_Dispatch*, int) {
    return NC_NOERR;
  };
  table.open = [](const char*, int, int, std::size_t*, void*, const NC_Dispatch*, int) { return NC_ENOTNC; };
  table.close = [](int ncid, void*) { return end_file(ncid, &ServedFile::close, &RealLibrary::close); };
  table.abort = [](int ncid) { return end_file(ncid, &ServedFile::abort, &RealLibrary::abort); };
  table.redef = act<&Slots::redef, &ServedFile::redef>;
  table.sync = act<&Slots::sync, &ServedFile::sync>;
  table._enddef = enddef;
  table.put_varm = library.put_mapped;
  table.get_varm = library.get_mapped;
  table.set_fill = set_fill;
  table.get_vara = get_vara;
  table.put_vara = put_vara;
  table.get_vars = get_vars;
  table.put_vars = put_vars;
  set_definitions(table);
  set_inquiries(table);
  return table;
}

}  // namespace

bool register_table(const RealLibrary& library) {
  static NC_Dispatch table = make_table(library);
  NC_Dispatch* present = nullptr;
  return library.inq_user_format(NC_UDF1, &present, nullptr) == NC_NOERR &&
         (present == &table ||
          (present == nullptr && library.def_user_format(NC_UDF1, &table, nullptr) == NC_NOERR));
}

}  // namespace millrace::netcdf
