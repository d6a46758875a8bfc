#include "clientlib/netcdf/netcdf_c/opening.hpp"

#include <fcntl.h>

#include <cstdlib>

#include "clientlib/netcdf/netcdf_c/dispatch.hpp"
#include "clientlib/netcdf/netcdf_c/open_files.hpp"
#include "clientlib/netcdf/serving/process.hpp"

namespace millrace::netcdf {
namespace {

namespace fs = std::filesystem;

constinit bool is_ending = false;

// netCDF-C and HDF5 store some of what a program leaves open, so they get those files. A program that fails
// leaves its new files unpublished.
void hand_over_at_exit(int status, void*) {
  const OneCall alone;
  is_ending = true;
  for (ServedFile* const file : is_forked() ? std::vector<ServedFile*>() : served_files()) {
    try {
      const bool is_kept = status == EXIT_SUCCESS || (file->has_its_name() && !file->is_parallel());
      if (is_kept && !file->is_handed_over() && !file->is_lost()) {
        file->is_parallel() ? file->close_at_exit() : file->hand_over(reason::left_open);
      }
    } catch (...) {
      current_status();
    }
  }
}

bool is_plain_file(std::string_view path, int mode) {
  constexpr int other_modes = NC_DISKLESS | NC_INMEMORY | NC_MMAP | NC_UDF0 | NC_UDF1;
  return (mode & other_modes) == 0 && !path.empty() && path.front() > ' ' && path.front() != '[' &&
         path.find(":/") == std::string_view::npos && path.find("#mode=") == std::string_view::npos;
}

// A second handle is to see what the first has written, as netCDF-C shows it. One rank alone cannot hand a
// parallel file over, and finds it as it was at its last sync.
void hand_over_files_at(const fs::path& path, bool is_parallel) {
  std::error_code ignored;
  for (ServedFile* const file : is_forked() ? std::vector<ServedFile*>() : served_files()) {
    if (file->is_handed_over() || file->is_lost() || (file->is_parallel() && !is_parallel)) {
      continue;
    }
    const bool may_be_same = file->path().filename() == path.filename() || fs::is_symlink(path, ignored);
    if (may_be_same && fs::weakly_canonical(file->path(), ignored) == fs::weakly_canonical(path, ignored)) {
      file->hand_over(reason::open_twice);
    }
  }
}

// Only the first library that writes a file is served.
const RealLibrary& usable_library(void* handle) {
  static const RealLibrary& library = *new RealLibrary(handle);
  const bool is_usable = library.calls.library == handle && library.is_complete() && register_table(library);
  if (!is_usable) {
    throw Unserved{.reason = reason::other_release};
  }
  return library;
}

// netCDF-C gives a parallel file of a classic format to PnetCDF, which is served in its turn.
Job& parallel_job(const RealLibrary& library, const Opening& opening) {
  const char* const no_path = nullptr;
  require(!opening.is_new || (opening.mode & NC_NETCDF4) != 0, NC_ENOTNC4);
  require(library.calls.call("nc_create_par", no_path, NC_NETCDF4, opening.comm, opening.info, opening.id) ==
              NC_EINVAL,
          NC_ENOPAR);
  Job& job = job_of(library.calls, opening.comm);
  const bool is_classic =
      job.any(!opening.is_new && job.is_first_rank() &&
              !has_closed_outline(job, fs::absolute(opening.path)) && !is_hdf5_file(opening.path));
  require(!is_classic, NC_ENOTNC4);
  return job;
}

std::unique_ptr<ServedFile> serve_netcdf(const Opening& opening, bool writes) {
  if (!is_plain_file(opening.path, opening.mode)) {
    throw Unserved{.reason = reason::in_memory};
  }
  const RealLibrary& library = usable_library(opening.library);
  Job& job = opening.is_parallel ? parallel_job(library, opening) : job_of_this_process();
  const fs::path path = fs::absolute(opening.path);
  if (writes) {
    check_path(job, path, opening.is_new, (opening.mode & NC_NOCLOBBER) == 0);
  }
  return std::make_unique<ServedFile>(library, job, path, opening);
}

}  // namespace

std::optional<int> begin_file(const Opening& opening) try {
  const OneCall alone;
  if (opening.path == nullptr || opening.id == nullptr) {
    return std::nullopt;
  }
  std::error_code ignored;
  hand_over_files_at(fs::absolute(opening.path, ignored), opening.is_parallel);
  const bool writes = opening.is_new || (opening.mode & NC_WRITE) != 0;
  if ((!writes && !opening.is_parallel) || is_ending) {
    return std::nullopt;
  }
  std::unique_ptr<ServedFile> file =
      unless_unserved(proto::netcdf_c, opening, writes, [&] { return serve_netcdf(opening, writes); });
  if (!file) {
    return std::nullopt;
  }
  // This handler comes before that of HDF5, which the outline has started.
  [[maybe_unused]] static const int registered = on_exit(hand_over_at_exit, nullptr);
  if (writes && file->job().is_first_rank()) {
    note_served(proto::netcdf_c);
  }
  *opening.id = add_served_file(std::move(file), opening.path);
  return NC_NOERR;
} catch (...) {
  return current_status();
}

void before_reader_syncs(int ncid, void* library) {
  const OneCall alone;
  const RealCalls netcdf{library};
  std::size_t length = 0;
  if (!detail::Guard::is_idle() && find_served_file(ncid) == nullptr &&
      netcdf.call("nc_inq_path", ncid, &length, nullptr) == NC_NOERR) {
    std::string path(length, '\0');
    netcdf.call("nc_inq_path", ncid, &length, path.data());
    detail::Guard::before_look("nc_sync", {.directory = AT_FDCWD, .path = path.c_str()});
  }
}

int definitions_id(int ncid) try {
  const OneCall alone;
  const ServedFile* const file = find_served_file(ncid);
  return file != nullptr ? file->real(ncid).id : ncid;
} catch (const Status&) {
  return -1;
}

int real_file_id(int ncid) {
  const OneCall alone;
  const ServedFile* const file = find_served_file(ncid);
  return file != nullptr && file->is_handed_over() ? definitions_id(ncid) : ncid;
}

bool is_created(int ncid, int varid) try {
  const OneCall alone;
  ServedFile* const file = find_served_file(ncid);
  return file != nullptr && is_netcdf4(file->format()) && file->variable(ncid, varid) != nullptr;
} catch (const Status&) {
  return false;
}

}  // namespace millrace::netcdf
