#include "proto/base/arena.hpp"

#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"

namespace millrace::proto {
namespace {

constexpr std::size_t alignment = 64;

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

int shared_memory(std::size_t bytes) {
  // The file-size limit holds for memory files too, and passing it raises a signal.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < bytes) {
    return -1;
  }
  const int descriptor = memfd_create("millrace-staging", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (descriptor < 0) {
    return -1;
  }
  int status = ftruncate(descriptor, static_cast<off_t>(bytes));
  if (status == 0) {
    status = fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK);
  }
  if (status != 0) {
    close(descriptor);
    return -1;
  }
  return descriptor;
}

}  // namespace

Arena::Arena(std::size_t bytes, Sharing sharing)
    : capacity_(bytes / alignment * alignment),
      descriptor_(sharing == Sharing::by_descriptor ? shared_memory(capacity_) : -1) {
  const int flags = descriptor_ >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* const base = mmap(nullptr, capacity_, PROT_READ | PROT_WRITE, flags, descriptor_, 0);
  if (base == MAP_FAILED) {
    const int reason = errno;
    if (descriptor_ >= 0) {
      close(descriptor_);
    }
    fail(ErrorCode::invalid, "cannot set aside ", format_size(bytes), " of memory: ", system_reason(reason));
  }
  madvise(base, capacity_, MADV_HUGEPAGE);
  base_ = static_cast<std::byte*>(base);
  free_.emplace(capacity_, capacity_);
}

Arena::~Arena() {
  munmap(base_, capacity_);
  if (descriptor_ >= 0) {
    close(descriptor_);
  }
}

Arena::Buffer Arena::try_allocate(std::size_t bytes, Range within) {
  if (bytes > capacity_) {
    return nullptr;
  }
  const std::size_t length = std::max<std::size_t>(1, divide_up(bytes, alignment)) * alignment;
  const std::size_t lowest = within.begin / alignment * alignment;
  const auto start_in = [&](const auto& entry) { return std::max(entry.first - entry.second, lowest); };
  std::unique_lock lock(mutex_);
  const auto free_range = std::find_if(free_.upper_bound(lowest), free_.end(), [&](const auto& entry) {
    return start_in(entry) + length <= entry.first;
  });
  if (free_range == free_.end() || start_in(*free_range) + length > within.end) {
    return nullptr;
  }
  const std::size_t offset = start_in(*free_range);
  if (const std::size_t before = offset - (free_range->first - free_range->second); before > 0) {
    free_.emplace_hint(free_range, offset, before);
  }
  free_range->second = free_range->first - offset - length;
  if (free_range->second == 0) {
    free_.erase(free_range);
  }
  used_ += length;
  resident_ = std::max(resident_, offset + length);
  const bool trims_heap = resident_ + most_adopted_ > capacity_ && most_adopted_ > adopted_ + capacity_ / 16;
  most_adopted_ = trims_heap ? adopted() : most_adopted_;
  lock.unlock();
  if (trims_heap) {
    trim_heap();
  }
  return {base_ + offset, [this, offset, length](std::byte*) { release(offset, length); }};
}

// Returns the whole pages of a free range to the system.
void Arena::return_pages(std::size_t end, std::size_t length) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  if (const Range pages{.begin = divide_up(end - length, page) * page, .end = end / page * page};
      !pages.empty()) {
    madvise(base_ + pages.begin, pages.size(), MADV_DONTNEED);
  }
}

Arena::Buffer Arena::allocate(std::size_t bytes) {
  Buffer buffer = try_allocate(bytes);
  if (buffer) {
    return buffer;
  }
  const std::size_t length = std::max<std::size_t>(1, bytes);
  void* const pages = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) {
    throw std::bad_alloc();
  }
  std::unique_lock lock(mutex_);
  const bool is_first_elsewhere = used_elsewhere_ == 0;
  used_elsewhere_ += length;
  if (is_first_elsewhere) {
    for (const auto& [end, free_length] : free_) {
      return_pages(end, free_length);
    }
  }
  most_excess_ = std::max(capacity_ + most_excess_, used_ + used_elsewhere_) - capacity_;
  lock.unlock();
  return {static_cast<std::byte*>(pages), [this, length](std::byte* first) {
            munmap(first, length);
            const std::lock_guard held(mutex_);
            used_elsewhere_ -= length;
          }};
}

std::shared_ptr<const void> Arena::try_adopt(std::shared_ptr<const void> owner, std::size_t bytes) {
  std::unique_lock lock(mutex_);
  if (resident_ + adopted_ + bytes > capacity_) {
    return nullptr;
  }
  adopted_ += bytes;
  most_adopted_ = std::max(most_adopted_, adopted());
  lock.unlock();
  const void* const kept = owner.get();
  return {kept, [this, bytes, owner = std::move(owner)](const void*) {
            const std::lock_guard held(mutex_);
            adopted_ -= bytes;
          }};
}

void Arena::release(std::size_t offset, std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  used_ -= bytes;
  const std::size_t end = offset + bytes;
  if (const auto before = free_.find(offset); before != free_.end()) {
    bytes += before->second;
    free_.erase(before);
  }
  auto free_range = free_.upper_bound(end);
  if (free_range != free_.end() && free_range->first - free_range->second == end) {
    free_range->second += bytes;
  } else {
    free_range = free_.emplace_hint(free_range, end, bytes);
  }
  if (used_elsewhere_ > 0) {
    return_pages(free_range->first, free_range->second);
  }
}

void Arena::warm([[maybe_unused]] Range bytes) {
#ifdef MADV_POPULATE_WRITE
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const Range pages{.begin = bytes.begin / page * page,
                    .end = std::min<std::uint64_t>(bytes.end, capacity_) / page * page};
  if (pages.empty()) {
    return;
  }
  madvise(base_ + pages.begin, pages.size(), MADV_POPULATE_WRITE);
  const std::lock_guard lock(mutex_);
  resident_ = std::max<std::size_t>(resident_, pages.end);
#endif
}

void Arena::trim(std::size_t kept) {
  const std::lock_guard lock(mutex_);
  if (used_ == 0 && resident_ > kept) {
    madvise(base_ + kept, resident_ - kept, MADV_DONTNEED);
    resident_ = kept;
  }
}

std::size_t Arena::resident() const {
  const std::lock_guard lock(mutex_);
  return resident_;
}

}  // namespace millrace::proto
