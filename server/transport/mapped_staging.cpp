#include "server/transport/mapped_staging.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "proto/base/errors.hpp"
#include "proto/net/contact.hpp"
#include "server/system/descriptor.hpp"

namespace millrace::server {

using namespace proto;

class StagingMapper::Mapping final : public SharedStaging {
 public:
  Mapping(std::span<std::byte> memory, std::shared_ptr<Pages> pages)
      : memory_(memory), pages_(std::move(pages)) {}
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  ~Mapping() override {
    munmap(memory_.data(), memory_.size());
    pages_->mapped_bytes -= std::ranges::count(mapped_, true) * unit;
  }

  std::byte* use(Range bytes) override {
    if (bytes.end < bytes.begin || bytes.end > memory_.size()) {
      fail(ErrorCode::connection, "a piece lies outside its staging buffer");
    }
    const Range units = units_of(bytes);
    mapped_.resize(std::max<std::size_t>(mapped_.size(), units.end));
    const std::uint64_t fresh = mark(units, true);
    if (fresh > 0) {
      pages_->mapped_bytes += fresh * unit;
#ifdef MADV_POPULATE_READ
      advise(units, MADV_POPULATE_READ);  // one call instead of a fault for each page
#endif
    }
    return memory_.data() + bytes.begin;
  }

  void done_with(Range bytes) override {
    Arena& arena = *pages_->arena;
    const auto fits = [&] { return pages_->mapped_bytes + arena.resident() <= arena.capacity(); };
    if (!fits()) {
      arena.trim(arena.capacity() / 8 / unit * unit);
    }
    if (bytes.empty() || fits()) {
      return;
    }
    Range units = units_of({.begin = bytes.begin, .end = std::min<std::uint64_t>(bytes.end, memory_.size())});
    units.end = std::min<std::uint64_t>(units.end, mapped_.size());
    if (!units.empty()) {
      pages_->mapped_bytes -= mark(units, false) * unit;
      advise(units, MADV_DONTNEED);  // the values stay in the rank's buffer
    }
  }

 private:
  static constexpr std::uint64_t unit = 64U << 10;  // a multiple of every page size

  static Range units_of(Range bytes) {
    return {.begin = bytes.begin / unit, .end = divide_up(bytes.end, unit)};
  }

  // Marks the units as mapped or unmapped, and returns how many changed.
  std::uint64_t mark(Range units, bool mapped) {
    std::uint64_t changed = 0;
    for (std::uint64_t each = units.begin; each < units.end; ++each) {
      changed += mapped_[each] != mapped ? 1 : 0;
      mapped_[each] = mapped;
    }
    return changed;
  }

  void advise(Range units, int advice) const {
    const std::uint64_t begin = units.begin * unit;
    madvise(memory_.data() + begin, std::min<std::uint64_t>(units.end * unit, memory_.size()) - begin,
            advice);
  }

  std::span<std::byte> memory_;
  std::shared_ptr<Pages> pages_;
  std::vector<bool> mapped_;  // by unit
};

std::shared_ptr<SharedStaging> StagingMapper::map(const wire::Hello& hello) const {
  if (!hello.has_staging_descriptor() || hello.machine() != this_machine()) {
    return nullptr;
  }
  const std::string path = concat("/proc/", hello.pid(), "/fd/", hello.staging_descriptor());
  std::error_code failure;
  if (!std::filesystem::read_symlink(path, failure).string().starts_with("/memfd:millrace-staging")) {
    return nullptr;
  }
  const Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  const int seals = file ? fcntl(file.number(), F_GET_SEALS) : -1;
  struct stat status {};
  // Without the seal, a rank could raise SIGBUS here by shrinking its buffer.
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(file.number(), &status) != 0 ||
      status.st_ino != hello.staging_inode()) {
    return nullptr;
  }
  const auto size = static_cast<std::size_t>(status.st_size);
  void* const base = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.number(), 0);
  if (base == MAP_FAILED) {
    return nullptr;
  }
  madvise(base, size, MADV_DONTDUMP);
  return std::make_shared<Mapping>(std::span(static_cast<std::byte*>(base), size), pages_);
}

}  // namespace millrace::server
