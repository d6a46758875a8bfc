#include "server/storage/backend/mpi_io.hpp"

#include <mpi.h>

#include <csignal>
#include <cstdlib>

#include "proto/base/errors.hpp"

// NOLINTBEGIN(concurrency-mt-unsafe): the environment is set before MPI, and so before any thread, starts.

namespace millrace::server {
namespace {

void check_hint(const std::string& key, const std::string& value) {
  if (key.empty() || key.size() >= MPI_MAX_INFO_KEY || value.empty() || value.size() >= MPI_MAX_INFO_VAL) {
    proto::fail(ErrorCode::invalid, "MPI cannot take the hint '", key, "': a key has 1 to ",
                MPI_MAX_INFO_KEY - 1, " bytes, and a value 1 to ", MPI_MAX_INFO_VAL - 1);
  }
}

void set_unless_chosen(const char* variable, const char* value) {
  ::setenv(variable, value, 0);
}

}  // namespace

void configure_mpi_io() {
  // Prefers ROMIO by priority and not by name, so that an Open MPI that was built without it still opens
  // files.
  set_unless_chosen("OMPI_MCA_io_ompio_priority", "1");

  // Left to itself, ompio copies through a collective buffer, and makes lock files beside the data.
  set_unless_chosen("OMPI_MCA_fcoll", "individual");
  set_unless_chosen("OMPI_MCA_sharedfp", "^lockedfile,individual");

  // This overrides the user's setting. On NFS ompio locks whole files, and would wait for our own writer's
  // lock. ompio needs no lock, because only one process uses it. Algorithm 1 takes no locks.
  ::setenv("OMPI_MCA_fs_ufs_lock_algorithm", "1", 1);
  if (const char* hints = std::getenv("PNETCDF_HINTS")) {
    ::setenv("PNETCDF_HINTS", without_alignment_hints(hints).c_str(), 1);
  }

  std::signal(SIGXFSZ, SIG_IGN);  // a write past the file-size limit then fails with EFBIG
}

Hints merge_hints(const Hints& of_server, const Hints& of_file) {
  Hints hints = of_file;
  hints.insert(of_server.begin(), of_server.end());
  for (const auto& [key, value] : hints) {
    check_hint(key, value);
  }
  for (const char* key : {"romio_cb_write", "romio_ds_write", "romio_cb_read", "romio_ds_read"}) {
    hints.emplace(key, "disable");
  }
  // PnetCDF 1.15's own driver fails on an existing file with a progressive Lustre layout, and we always
  // create the file before PnetCDF opens it.
  hints.emplace("nc_driver", "mpiio");
  hints.erase("romio_no_indep_rw");  // PnetCDF writes the header independently
  return hints;
}

bool is_alignment_hint(std::string_view key) {
  return key.find("nc_") != std::string_view::npos && key.find("_align_size") != std::string_view::npos;
}

std::string without_alignment_hints(std::string_view hints) {
  std::string kept;
  while (!hints.empty()) {
    const std::string_view hint = hints.substr(0, hints.find(';'));
    hints.remove_prefix(std::min(hints.size(), hint.size() + 1));
    if (!is_alignment_hint(hint.substr(0, hint.find('=')))) {
      kept.append(kept.empty() ? "" : ";").append(hint);
    }
  }
  return kept;
}

}  // namespace millrace::server

// NOLINTEND(concurrency-mt-unsafe)
