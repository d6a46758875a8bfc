#include "server/storage/hdf5/file/virtual_file.hpp"

#if __has_include(<H5FDdevelop.h>)
#include <H5FDdevelop.h>
#endif

#include <algorithm>
#include <array>
#include <cerrno>
#include <new>

namespace millrace::server::hdf5 {
namespace {

constexpr std::size_t metadata_cache_bytes = 2U << 20;  // as stored; in memory it takes several times that
constexpr hsize_t metadata_block_bytes = 8U << 10;
constexpr std::uint64_t most_held_bytes = 8U << 20;

// HDF5 passes the buffer of a direct transfer to the driver untouched. This address marks the intercepted.
std::byte no_buffer{};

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

struct VirtualFile::Callbacks {
  struct Opened {
    H5FD_t base;
    VirtualFile* file;
  };

  static VirtualFile& of(const H5FD_t* base) { return *reinterpret_cast<const Opened*>(base)->file; }

  template <class Work, class Result>
  static Result without_throwing(H5FD_t* base, const Work& work, Result otherwise) try {
    return work();
  } catch (const std::bad_alloc&) {
    of(base).note_result(ENOMEM);
    return otherwise;
  }

  static H5FD_t* open(const char* /*name*/, unsigned /*flags*/, hid_t properties, haddr_t /*largest*/) {
    const auto* file = static_cast<VirtualFile* const*>(H5Pget_driver_info(properties));
    Opened* const opened = file != nullptr ? new (std::nothrow) Opened{{}, *file} : nullptr;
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

  // Values get neither a sieve buffer nor blocks that HDF5 sets aside, so each chunk is allocated here.
  static herr_t features(const H5FD_t* /*base*/, unsigned long* flags) {
    *flags = H5FD_FEAT_AGGREGATE_METADATA | H5FD_FEAT_ACCUMULATE_METADATA;
    return 0;
  }

  static haddr_t allocate(H5FD_t* base, H5FD_mem_t kind, hid_t /*transfer*/, hsize_t bytes) {
    const auto work = [&] { return of(base).allocate(kind == H5FD_MEM_DRAW, bytes); };
    return without_throwing(base, work, HADDR_UNDEF);
  }

  static herr_t release(H5FD_t* base, H5FD_mem_t /*kind*/, hid_t /*transfer*/, haddr_t address,
                        hsize_t bytes) {
    const auto work = [&] {
      of(base).release({address, address + bytes});
      return 0;
    };
    return without_throwing(base, work, 0);
  }

  static haddr_t allocated(const H5FD_t* base, H5FD_mem_t kind) {
    return of(base).reported_end(kind == H5FD_MEM_DRAW);
  }

  static herr_t set_allocated(H5FD_t* base, H5FD_mem_t /*kind*/, haddr_t end) {
    of(base).allocated_ = end;
    return 0;
  }

  static haddr_t size(const H5FD_t* base, H5FD_mem_t /*kind*/) { return of(base).written_end_; }

  static herr_t read(H5FD_t* base, H5FD_mem_t kind, hid_t /*transfer*/, haddr_t address, std::size_t bytes,
                     void* buffer) {
    const int error_number = of(base).read(kind == H5FD_MEM_DRAW, {address, address + bytes}, buffer);
    if (error_number != 0) {
      H5Epush2(H5E_DEFAULT, __FILE__, __func__, __LINE__, H5E_ERR_CLS, H5E_IO, H5E_READERROR, "errno = %d",
               error_number);
    }
    return error_number != 0 ? -1 : 0;
  }

  static herr_t write(H5FD_t* base, H5FD_mem_t kind, hid_t /*transfer*/, haddr_t address, std::size_t bytes,
                      const void* buffer) {
    const auto work = [&] {
      of(base).write(kind == H5FD_MEM_DRAW, {address, address + bytes}, buffer);
      return 0;
    };
    return without_throwing(base, work, 0);
  }

  static herr_t truncate(H5FD_t* base, hid_t /*transfer*/, hbool_t /*closing*/) {
    of(base).resize();
    return 0;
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
    driver.fapl_size = sizeof(VirtualFile*);  // NOLINT(bugprone-sizeof-expression)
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
    driver.truncate = truncate;
    const std::array<H5FD_mem_t, H5FD_MEM_NTYPES> free_lists = H5FD_FLMAP_DICHOTOMY;
    std::ranges::copy(free_lists, std::begin(driver.fl_map));
    return check(H5FDregister(&driver), "register the file driver");
  }
};

Handle VirtualFile::access_properties(bool writing) {
  static const hid_t driver = Callbacks::register_driver();
  Handle list = property_list(H5P_FILE_ACCESS);
  const VirtualFile* const self = this;
  check_setting(H5Pset_driver(list, driver, static_cast<const void*>(&self)));
  set_caches(list);
  if (writing) {
    check_setting(H5Pset_libver_bounds(list, H5F_LIBVER_V18, H5F_LIBVER_LATEST));
    check_setting(H5Pset_meta_block_size(list, metadata_block_bytes));
  }
  return list;
}

std::optional<proto::Range> VirtualFile::intercept(const std::function<void(void*)>& transfer) {
  intercepted_.reset();
  transfer(&no_buffer);
  return intercepted_;
}

// HDF5 keeps freed space for itself, except at the end of the file, where it returns it to the driver. So it
// is told, once, that the file's values end with the old chunk. That fails if HDF5 has free space just after
// it.
std::optional<proto::Range> VirtualFile::place_chunk(proto::Range old, std::uint32_t writer,
                                                     const std::function<void(void*)>& transfer) {
  const bool flushed = !old.empty() && is_flushed(old.begin);
  chunk_writer_ = writer;
  vacated_ = old;
  pretended_end_ = manages_space_ && !old.empty() ? std::optional(old.end) : std::nullopt;
  const auto placed = intercept(transfer);  // if it throws, the file has failed and stores nothing more
  moved_flushed_chunk_ = moved_flushed_chunk_ || flushed;
  needs_flush_ = needs_flush_ || (flushed && !vacated_.empty());
  chunk_writer_.reset();
  vacated_ = {};
  pretended_end_.reset();
  return placed;
}

std::uint64_t VirtualFile::reported_end(bool values) {
  return values ? std::exchange(pretended_end_, std::nullopt).value_or(allocated_) : allocated_;
}

// `range` may begin with free space that HDF5 has joined to the old chunk.
void VirtualFile::release(proto::Range range) {
  if (manages_space_ && !vacated_.empty() && range.end == vacated_.end) {
    if (range.begin < vacated_.begin) {
      space_.release({range.begin, vacated_.begin});
    }
    space_.release(std::exchange(vacated_, {}));
  } else if (range.end == allocated_) {
    allocated_ = manages_space_ ? std::clamp(space_.flushed_end(), range.begin, range.end) : range.begin;
  }
}

void VirtualFile::write_filtered(const std::function<void()>& write) {
  read_flushed_values_ = false;
  write();
  moved_flushed_chunk_ = moved_flushed_chunk_ || read_flushed_values_;
  needs_flush_ = needs_flush_ || read_flushed_values_;
}

void VirtualFile::finish_flush() {
  store_held();
  space_.note_flush(allocated_);
  moved_flushed_chunk_ = false;
  needs_flush_ = false;
}

void VirtualFile::start_next_chunk_on(std::uint64_t stripe, std::uint64_t most_padding) {
  next_boundary_ = stripe;
  most_padding_ = most_padding;
}

std::uint64_t VirtualFile::allocate(bool values, std::uint64_t bytes) {
  if (values && chunk_writer_) {
    const auto needs_no_flush = [&](proto::Range range) {
      return unflushed_writes_ == nullptr || !unflushed_writes_->has_other_writer(range, *chunk_writer_);
    };
    if (const auto address = space_.take(bytes, needs_no_flush)) {
      return *address;
    }
  }
  const auto padding_to = [&](std::uint64_t stripe) { return (stripe - allocated_ % stripe) % stripe; };
  if (values && bytes >= alignment_.threshold()) {
    allocated_ += padding_to(alignment_.stripe);
  }
  if (values && padding_to(next_boundary_) <= std::exchange(most_padding_, 0)) {
    allocated_ += padding_to(next_boundary_);
  }
  return std::exchange(allocated_, allocated_ + bytes);
}

int VirtualFile::read(bool values, proto::Range range, void* buffer) {
  if (buffer == &no_buffer) {
    intercepted_ = range;
    return 0;
  }
  if (cut_off_) {
    return EBADF;
  }
  if (values) {
    bytes_.revalidate();
    read_flushed_values_ = read_flushed_values_ || is_flushed(range.begin);
  }
  const std::span bytes(static_cast<std::byte*>(buffer), range.size());
  const int error_number = bytes_.read(range.begin, bytes);
  held_.patch(range.begin, bytes);
  return error_number;
}

// HDF5's cache evicts metadata in any order, so what it writes between flushes is not consistent.
void VirtualFile::write(bool values, proto::Range range, const void* buffer) {
  if (buffer == &no_buffer) {
    intercepted_ = range;
    return;
  }
  const std::span bytes(static_cast<const std::byte*>(buffer), range.size());
  const std::size_t flushed = std::clamp(space_.flushed_end(), range.begin, range.end) - range.begin;
  if (values) {
    // A heap of strings counts as values. One that grows past the end that is on disk cannot be read there.
    needs_flush_ = needs_flush_ || (flushed != 0 && flushed != bytes.size());
    store(range.begin, bytes);
    return;
  }
  held_.write(range.begin, bytes.first(flushed));
  store(range.begin + flushed, bytes.subspan(flushed));
  if (held_.size() > (manages_space_ ? most_held_bytes : 0)) {
    store_held();
    needs_flush_ = true;
  }
}

void VirtualFile::store(std::uint64_t address, std::span<const std::byte> bytes) {
  if (discarding_ || bytes.empty()) {
    return;
  }
  const proto::Range range{address, address + bytes.size()};
  note_result(bytes_.write(address, bytes));
  written_end_ = std::max(written_end_, range.end);
  if (unflushed_writes_ != nullptr) {
    unflushed_writes_->note(range, 0);
  }
}

void VirtualFile::store_held() {
  for (const auto& [address, bytes] : held_.take()) {
    store(address, bytes);
  }
}

// The size is never looked up: this node may not have seen what the others wrote.
void VirtualFile::resize() {
  if (!discarding_ && (allocated_ != bytes_.size() || allocated_ != written_end_)) {
    note_result(bytes_.resize(allocated_));
    written_end_ = allocated_;
  }
}

void VirtualFile::extend() {
  if (allocated_ > bytes_.size()) {
    resize();
  }
}

void VirtualFile::note_result(int error_number) {
  if (error_number != 0 && !discarding_) {
    write_failure_ = error_number;
    discarding_ = true;
  }
}

}  // namespace millrace::server::hdf5
