// Our virtual file driver: the callbacks through which HDF5 reaches a CrashSafeIo and its SpaceAllocator.

#include "server/storage/hdf5/file/crash_safe_io.hpp"

#if __has_include(<H5FDdevelop.h>)
#include <H5FDdevelop.h>
#endif

#include <algorithm>
#include <array>
#include <new>

#include "proto/base/errors.hpp"

namespace millrace::server::hdf5 {
namespace {

constexpr std::size_t metadata_cache_bytes = 2U << 20;  // in bytes on disk; the memory is several times that
constexpr hsize_t metadata_block_bytes = 8U << 10;
constexpr hsize_t later_metadata_block_bytes = 512;  // in a file that is opened again, to fit its gaps

void set_caches(hid_t list) {
  H5AC_cache_config_t cache{};
  cache.version = H5AC__CURR_CACHE_CONFIG_VERSION;
  check_setting(H5Pget_mdc_config(list, &cache));
  cache.set_initial_size = true;
  cache.initial_size = cache.min_size = cache.max_size = metadata_cache_bytes;
  cache.incr_mode = H5C_incr__off;
  cache.flash_incr_mode = H5C_flash_incr__off;
  cache.decr_mode = H5C_decr__off;
  check_setting(H5Pset_mdc_config(list, &cache));

  // A cache of chunks would cost megabytes for each open dataset, and miss what other aggregators write.
  check_setting(H5Pset_cache(list, 0, 0, 0, 1.0));
}

}  // namespace

struct CrashSafeIo::Callbacks {
  struct Opened {
    H5FD_t base;
    CrashSafeIo* file;
  };

  static CrashSafeIo& of(const H5FD_t* base) { return *reinterpret_cast<const Opened*>(base)->file; }

  static herr_t without_throwing(H5FD_t* base, const auto& work) try {
    work(of(base));
    return 0;
  } catch (const std::exception& error) {
    of(base).note_failure(proto::reason_of(error));
    return 0;
  }

  static H5FD_t* open(const char* /*name*/, unsigned /*flags*/, hid_t properties, haddr_t /*largest*/) {
    const auto* file = static_cast<CrashSafeIo* const*>(H5Pget_driver_info(properties));
    if (file == nullptr) {
      return nullptr;
    }
    auto* const opened = new (std::nothrow) Opened{.base = {}, .file = *file};
    if (opened == nullptr) {
      return nullptr;
    }
    ++opened->file->opens_;
    return &opened->base;
  }

  static herr_t close(H5FD_t* base) {
    --of(base).opens_;
    delete reinterpret_cast<Opened*>(base);
    return 0;
  }

  static int compare(const H5FD_t* a, const H5FD_t* b) {
    return &of(a) == &of(b) ? 0 : std::less()(&of(a), &of(b)) ? -1 : 1;
  }

  // These flags give values no sieve buffer and no blocks set aside, so HDF5 calls allocate() for each chunk.
  static herr_t features(const H5FD_t* /*base*/, unsigned long* flags) {
    *flags = H5FD_FEAT_AGGREGATE_METADATA | H5FD_FEAT_ACCUMULATE_METADATA;
    return 0;
  }

  static haddr_t allocate(H5FD_t* base, H5FD_mem_t kind, hid_t /*transfer*/, hsize_t bytes) {
    const bool values = kind == H5FD_MEM_DRAW;
    haddr_t address = HADDR_UNDEF;
    without_throwing(base, [&](CrashSafeIo& io) {
      address = io.allocator_.allocate(values, !values || io.content_ == Content::metadata, bytes);
    });
    return address;
  }

  static herr_t release(H5FD_t* base, H5FD_mem_t /*kind*/, hid_t /*transfer*/, haddr_t address,
                        hsize_t bytes) {
    const proto::Range range{.begin = address, .end = address + bytes};
    return without_throwing(base, [&](CrashSafeIo& io) { io.allocator_.release(range); });
  }

  static haddr_t allocated(const H5FD_t* base, H5FD_mem_t kind) {
    return of(base).allocator_.reported_end(kind == H5FD_MEM_DRAW);
  }

  static herr_t set_allocated(H5FD_t* base, H5FD_mem_t /*kind*/, haddr_t end) {
    of(base).allocator_.set_allocated(end);
    return 0;
  }

  static haddr_t size(const H5FD_t* base, H5FD_mem_t /*kind*/) { return of(base).written_end_; }

  static herr_t read(H5FD_t* base, H5FD_mem_t kind, hid_t /*transfer*/, haddr_t address, std::size_t bytes,
                     void* buffer) {
    const int error_number =
        of(base).read(kind == H5FD_MEM_DRAW, {.begin = address, .end = address + bytes}, buffer);
    if (error_number != 0) {
      H5Epush2(H5E_DEFAULT, __FILE__, __func__, __LINE__, H5E_ERR_CLS, H5E_IO, H5E_READERROR, "errno = %d",
               error_number);
    }
    return error_number != 0 ? -1 : 0;
  }

  static herr_t write(H5FD_t* base, H5FD_mem_t kind, hid_t /*transfer*/, haddr_t address, std::size_t bytes,
                      const void* buffer) {
    const proto::Range range{.begin = address, .end = address + bytes};
    return without_throwing(base, [&](CrashSafeIo& io) { io.write(kind == H5FD_MEM_DRAW, range, buffer); });
  }

  // The fields are set by name, because their order differs between HDF5's releases.
  static hid_t register_driver() {
    H5FD_class_t driver{};
#ifdef H5FD_CLASS_VERSION
    driver.version = H5FD_CLASS_VERSION;
    driver.value = 511;  // in the range for unregistered drivers; it is not stored in files
#endif
    driver.name = "millrace";
    driver.maxaddr = INT64_MAX;
    driver.fc_degree = H5F_CLOSE_WEAK;
    driver.fapl_size = sizeof(CrashSafeIo*);  // NOLINT(bugprone-sizeof-expression)
    driver.open = open;
    driver.close = close;
    driver.cmp = compare;
    driver.query = features;
    driver.alloc = allocate;
    driver.free = release;
    driver.get_eoa = allocated;
    driver.set_eoa = set_allocated;
    driver.get_eof = size;
    driver.read = read;
    driver.write = write;
    const std::array<H5FD_mem_t, H5FD_MEM_NTYPES> free_lists = H5FD_FLMAP_DICHOTOMY;
    std::ranges::copy(free_lists, std::begin(driver.fl_map));
    return check(H5FDregister(&driver), "register the file driver");
  }
};

Handle CrashSafeIo::access_properties(bool writing) {
  static const hid_t driver = Callbacks::register_driver();
  Handle list = property_list(H5P_FILE_ACCESS);
  const CrashSafeIo* const self = this;
  check_setting(H5Pset_driver(list, driver, static_cast<const void*>(&self)));
  set_caches(list);
  if (writing) {
    check_setting(H5Pset_libver_bounds(list, H5F_LIBVER_V18, H5F_LIBVER_LATEST));
    check_setting(
        H5Pset_meta_block_size(list, bytes_.size() == 0 ? metadata_block_bytes : later_metadata_block_bytes));
  }
  return list;
}

}  // namespace millrace::server::hdf5
