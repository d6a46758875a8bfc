#include "server/transport/mapped_staging.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "proto/base/errors.hpp"
#include "proto/net/contact.hpp"
#include "server/system/descriptor.hpp"

namespace millrace::server {

using namespace proto;

class StagingMapper::Mapping final : public SharedStaging, public std::enable_shared_from_this<Mapping> {
 public:
  Mapping(std::span<std::byte> memory, std::shared_ptr<Pages> pages)
      : memory_(memory), pages_(std::move(pages)) {
    pages_->mapped_bytes += connection_bytes;
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  ~Mapping() override {
    munmap(memory_.data(), memory_.size());
    pages_->mapped_bytes -=
        (units_.size() - std::ranges::count(units_, State::unmapped)) * unit + connection_bytes;
  }

  std::byte* use(Range bytes) override {
    if (bytes.end < bytes.begin || bytes.end > memory_.size()) {
      fail(ErrorCode::connection, "a piece lies outside its staging buffer");
    }
    const Range units = units_of(bytes);
    units_.resize(std::max<std::size_t>(units_.size(), units.end), State::unmapped);
    const std::uint64_t fresh = mark(units, State::in_use);
    if (fresh > 0) {
      pages_->unmap_idle();
#ifdef MADV_POPULATE_READ
      advise(units, MADV_POPULATE_READ);  // one call instead of a fault for each page
#endif
    }
    return memory_.data() + bytes.begin;
  }

  void done_with(Range bytes) override {
    Arena& arena = *pages_->arena;
    if (!pages_->fit(0)) {
      arena.trim(arena.capacity() / 8 / unit * unit);
    }
    Range units = units_of({.begin = bytes.begin, .end = std::min<std::uint64_t>(bytes.end, memory_.size())});
    units.end = std::min<std::uint64_t>(units.end, units_.size());
    if (bytes.empty() || units.begin >= units.end) {
      return;
    }
    if (!pages_->fit(0)) {
      unmap(units);
      return;
    }
    mark(units, State::idle);
    const bool was_listed = std::exchange(is_listed_, true);
    if (!was_listed) {
      pages_->with_idle_pages.push_back(weak_from_this());
    }
  }

  void unmap_idle() {
    is_listed_ = false;
    for (auto end = units_.begin(); end != units_.end();) {
      const auto begin = std::find(end, units_.end(), State::idle);
      end = std::find_if(begin, units_.end(), [](State each) { return each != State::idle; });
      if (begin != end) {
        unmap({.begin = static_cast<std::uint64_t>(begin - units_.begin()),
               .end = static_cast<std::uint64_t>(end - units_.begin())});
      }
    }
  }

 private:
  enum class State : std::uint8_t { unmapped, in_use, idle };

  static constexpr std::uint64_t unit = 64U << 10;  // a multiple of every page size

  // About what the rank's socket and tables take. With many ranks, fewer idle pages stay mapped instead.
  static constexpr std::uint64_t connection_bytes = 32U << 10;

  static Range units_of(Range bytes) {
    return {.begin = bytes.begin / unit, .end = divide_up(bytes.end, unit)};
  }

  // Returns how many of the units were unmapped before.
  std::uint64_t mark(Range units, State state) {
    const std::span marked = std::span(units_).subspan(units.begin, units.size());
    const auto unmapped = static_cast<std::uint64_t>(std::ranges::count(marked, State::unmapped));
    std::ranges::fill(marked, state);
    if (state == State::unmapped) {
      pages_->mapped_bytes -= (units.size() - unmapped) * unit;
    } else {
      pages_->mapped_bytes += unmapped * unit;
    }
    return unmapped;
  }

  void unmap(Range units) {
    mark(units, State::unmapped);
    advise(units, MADV_DONTNEED);  // the values stay in the rank's buffer
  }

  void advise(Range units, int advice) const {
    const std::uint64_t begin = units.begin * unit;
    madvise(memory_.data() + begin, std::min<std::uint64_t>(units.end * unit, memory_.size()) - begin,
            advice);
  }

  std::span<std::byte> memory_;
  std::shared_ptr<Pages> pages_;
  std::vector<State> units_;
  bool is_listed_ = false;  // among those with idle pages
};

// The slack lets idle pages be used again by ranks that go round a little more staging than fits.
void StagingMapper::Pages::unmap_idle() {
  for (; !with_idle_pages.empty() && !fit(arena->capacity() / 8); with_idle_pages.pop_front()) {
    if (const std::shared_ptr<Mapping> mapping = with_idle_pages.front().lock()) {
      mapping->unmap_idle();
    }
  }
}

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
  std::erase_if(pages_->with_idle_pages, [](const auto& each) { return each.expired(); });
  return std::make_shared<Mapping>(std::span(static_cast<std::byte*>(base), size), pages_);
}

}  // namespace millrace::server
