#include "clientlib/netcdf/pnetcdf/open_files.hpp"

#include <fcntl.h>

#include <cstdlib>

#include "clientlib/netcdf/pnetcdf/parallel_file.hpp"

namespace millrace::netcdf {
namespace {

// Never destroyed: a model may close its files from an exit handler.
std::map<int, std::unique_ptr<ParallelFile>>& parallel_files() {
  static auto& all = *new std::map<int, std::unique_ptr<ParallelFile>>;
  return all;
}

// A program that fails leaves its new files unpublished.
void close_at_exit(int status, void*) {
  for (const auto& entry : parallel_files()) {
    if (status == EXIT_SUCCESS && !is_forked()) {
      status_of([&] { entry.second->close_at_exit(); });
    }
  }
}

// MPI-IO takes a kind of file system before the path, as in "lustre:/scratch/a.nc".
std::filesystem::path path_without_prefix(std::string_view given) {
  const std::string_view prefix = given.substr(0, given.find(':'));
  constexpr std::array kinds{"ufs", "nfs", "lustre", "gpfs", "panfs", "xfs", "pvfs2", "beegfs"};
  const bool has_prefix = prefix.size() < given.size() && std::ranges::count(kinds, prefix) > 0;
  return std::filesystem::absolute(given.substr(has_prefix ? prefix.size() + 1 : 0));
}

// A second handle is to see what the first has written. If both write, PnetCDF itself gets them.
void prepare_second_handle(Job& job, const std::filesystem::path& path, bool writes) {
  for (const auto& [id, other] : parallel_files()) {
    if (&other->job() != &job || !job.any(other->path() == path)) {
      continue;
    }
    if (writes && other->can_hand_over()) {
      parallel_files().extract(id).mapped()->hand_over();
      throw Unserved{.reason = reason::open_twice};
    }
    other->sync();
  }
}

// Returns null for a file that the real library is to read. It can do that as fast, unless it is netCDF-4.
std::unique_ptr<ParallelFile> serve_pnetcdf(const Opening& opening, bool writes) {
  require((opening.mode & (NC_NETCDF4 | NC_DISKLESS | NC_MMAP)) == 0, NC_EINVAL);
  if (const char* const checks = std::getenv("PNETCDF_SAFE_MODE"); checks != nullptr && *checks != '0') {
    throw Unserved{.reason = reason::safe_mode};
  }
  Job& job = job_of({opening.library}, opening.comm);
  const std::filesystem::path path = path_without_prefix(opening.path);
  prepare_second_handle(job, path, writes);
  if (writes) {
    check_path(job, path, opening.is_new, (opening.mode & NC_NOCLOBBER) == 0);
  } else if (!job.any_without_failing(job.is_first_rank() && is_hdf5_file(path))) {
    return nullptr;
  }
  std::optional<File> stored = writes && !opening.is_new ? job.reopen(path) : std::nullopt;
  if (!stored && !opening.is_new) {
    stored = job.open(path, writes ? Mode::append : Mode::read);
  }
  return std::make_unique<ParallelFile>(job, path, opening, std::move(stored));
}

}  // namespace

std::optional<int> begin_pnetcdf_file(const Opening& opening) try {
  const OneCall alone;
  if (opening.path == nullptr || *opening.path == '\0' || opening.id == nullptr) {
    return std::nullopt;
  }
  const bool writes = opening.is_new || (opening.mode & NC_WRITE) != 0;
  std::unique_ptr<ParallelFile> file =
      unless_unserved(proto::pnetcdf, opening, writes, [&] { return serve_pnetcdf(opening, writes); });
  if (!file) {
    return std::nullopt;
  }
  [[maybe_unused]] static const int registered = on_exit(close_at_exit, nullptr);
  if (writes && file->job().is_first_rank()) {
    note_served(proto::pnetcdf);
  }
  *opening.id = file->id();
  parallel_files()[*opening.id] = std::move(file);
  return NC_NOERR;
} catch (...) {
  return current_status();
}

PnetcdfFile* find_pnetcdf_file(int ncid) {
  const OneCall alone;
  const auto found = parallel_files().find(ncid);
  return found == parallel_files().end() ? nullptr : found->second.get();
}

void before_pnetcdf_reader_syncs(int ncid, void* library) {
  const RealCalls pnetcdf{library};
  int length = 0;
  if (!detail::Guard::is_idle() && pnetcdf.call("ncmpi_inq_path", ncid, &length, nullptr) == NC_NOERR) {
    std::string path(length, '\0');
    pnetcdf.call("ncmpi_inq_path", ncid, &length, path.data());
    detail::Guard::before_look("ncmpi_sync",
                               {.directory = AT_FDCWD, .path = path_without_prefix(path).c_str()});
  }
}

int end_pnetcdf_file(int ncid, bool aborts) {
  return status_of([&] {
    const std::unique_ptr<ParallelFile> file = std::move(parallel_files().extract(ncid).mapped());
    file->job().writer().flush();
    aborts ? file->abort() : file->close();
  });
}

}  // namespace millrace::netcdf
