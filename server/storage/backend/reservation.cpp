#include "server/storage/backend/reservation.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "proto/base/errors.hpp"
#include "server/system/descriptor.hpp"

namespace millrace::server {
namespace {

constexpr std::uint64_t least_reserved_part = 1U << 20;

// On tmpfs, reserving is a second pass over every page, which costs a third of the speed. So it is skipped
// unless there is so little room that other programs could fill the file system within one step.
bool is_roomy_tmpfs(const std::filesystem::path& path, std::uint64_t bytes) {
  constexpr std::uint64_t margin = 2ULL << 30;
  struct statfs system {};
  return ::statfs(path.c_str(), &system) == 0 && system.f_type == TMPFS_MAGIC &&
         system.f_bavail * static_cast<std::uint64_t>(system.f_bsize) > 2 * bytes + margin;
}

// KEEP_SIZE, because validators reject a file that is longer than its contents.
void allocate(const std::filesystem::path& path, std::uint64_t begin, std::uint64_t end,
              const std::string& name) {
  const Descriptor file(path, O_WRONLY, "reserve space for", name);
  while (true) {
    const int result = ::fallocate(file.number(), FALLOC_FL_KEEP_SIZE, static_cast<off_t>(begin),
                                   static_cast<off_t>(end - begin));
    if (result == 0 || errno == EOPNOTSUPP || errno == ENOSYS) {
      return;
    }
    if (errno != EINTR) {
      fail_system(errno, "reserve space for", name);
    }
  }
}

// Throws if this process may not make a file of `size` bytes.
void check_size_limit(std::uint64_t size, const std::string& name) {
  rlimit limit{};
  if (::getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY && size > limit.rlim_cur) {
    fail_system(EFBIG, "extend", name);
  }
}

}  // namespace

void Reservation::claim(std::uint64_t begin, std::uint64_t end) {
  begin = std::max(begin, end_);
  if (begin >= end) {
    return;
  }
  untrimmed_ = untrimmed_ || reservers_ > 0;
  group_->together([&] {
    check_size_limit(end, options_->name);  // most file systems do not apply it to KEEP_SIZE
    if (group_->rank() >= reservers_) {
      return;
    }
    const std::uint64_t part = std::max(least_reserved_part, proto::divide_up(end - begin, reservers_));
    const std::uint64_t first = begin + part * group_->rank();
    if (first < end && !is_roomy_tmpfs(options_->path, end - begin)) {
      allocate(options_->path, first, std::min(end, first + part), options_->name);
    }
  });
  end_ = end;
}

void Reservation::claim_for_move(std::uint64_t end) {
  untrimmed_ = true;
  group_->on_first([&] {
    check_size_limit(end, options_->name);
    if (!is_roomy_tmpfs(options_->path, end)) {
      allocate(options_->path, 0, end, options_->name);
    }
  });
  end_ = std::max(end_, end);
}

void Reservation::trim(std::uint64_t size) {
  if (!untrimmed_) {
    return;
  }
  untrimmed_ = false;
  end_ = 0;
  group_->on_first([&] {
    const Descriptor file(options_->path, O_WRONLY, "release the spare space of", options_->name);
    check_system(::ftruncate(file.number(), static_cast<off_t>(std::max(size, file.size(options_->name)))),
                 "release the spare space of", options_->name);
  });
}

}  // namespace millrace::server
