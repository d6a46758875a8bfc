#include "server/storage/hdf5/access.hpp"

#include "server/storage/hdf5/chunking.hpp"

namespace millrace::server::hdf5 {
namespace {

constexpr std::size_t metadata_cache_bytes = 2U << 20;  // as stored; in memory it takes several times that
constexpr hsize_t metadata_block_bytes = 8U << 10;

void set_caches(hid_t list) {
  H5AC_cache_config_t cache{};
  cache.version = H5AC__CURR_CACHE_CONFIG_VERSION;
  check_setting(H5Pget_mdc_config(list, &cache));
  cache.set_initial_size = true;
  cache.initial_size = cache.min_size = cache.max_size = metadata_cache_bytes;
  cache.incr_mode = H5C_incr__off;
  cache.flash_incr_mode = H5C_flash_incr__off;
  cache.decr_mode = H5C_decr__off;
  cache.metadata_write_strategy = H5AC_METADATA_WRITE_STRATEGY__PROCESS_0_ONLY;  // one writer for its stripes
  check_setting(H5Pset_mdc_config(list, &cache));

  // A cache of chunks would cost a copy of the data, and megabytes for each open dataset.
  check_setting(H5Pset_cache(list, 0, 0, 0, 1.0));
}

void set_mpi_io(hid_t list, const BackendOptions& options, MPI_Comm comm) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  for (const auto& [key, value] : options.hints) {
    MPI_Info_set(info, key.c_str(), value.c_str());
  }
  const herr_t result = H5Pset_fapl_mpio(list, comm, info);
  MPI_Info_free(&info);
  check_setting(result);
}

}  // namespace

Handle access_properties(const Access& access, const BackendOptions& options, MPI_Comm comm) {
  Handle list = property_list(H5P_FILE_ACCESS);
  set_caches(list);
  check_setting(H5Pset_file_locking(list, false, true));  // storage keeps a second writer out itself
  if (access.kind == Access::Kind::reading) {
    return list;
  }
  check_setting(H5Pset_libver_bounds(list, H5F_LIBVER_V18, H5F_LIBVER_LATEST));
  check_setting(H5Pset_meta_block_size(list, metadata_block_bytes));
  check_setting(H5Pset_sieve_buf_size(list, 0));  // or a write could fail later, when the pool evicts
  if (access.aligned) {
    check_setting(H5Pset_alignment(list, Alignment{options.stripe_size}.threshold(), options.stripe_size));
  }
  if (access.kind == Access::Kind::shared) {
    set_mpi_io(list, options, comm);
  }
  return list;
}

}  // namespace millrace::server::hdf5
