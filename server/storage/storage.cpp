#include "server/storage/storage.hpp"

#include <sys/resource.h>

#include <algorithm>

#include "proto/base/errors.hpp"
#include "server/storage/hdf5/metadata/inspector.hpp"
#include "server/system/log.hpp"

namespace millrace::server {
namespace {

// Collective. Returns how many of the `wanted` files the limit on descriptors allows. Half of that limit is
// left for the ranks' connections. Each open file takes two descriptors, and a call briefly takes a few more.
std::uint32_t files_that_fit(const AggregatorGroup& group, std::uint32_t wanted) {
  constexpr std::uint64_t spare = 16;
  rlimit limit{.rlim_cur = RLIM_INFINITY, .rlim_max = RLIM_INFINITY};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  std::error_code ignored;
  const auto taken = static_cast<std::uint64_t>(
                         std::distance(std::filesystem::directory_iterator("/proc/self/fd", ignored), {})) +
                     spare;
  const std::uint64_t fitting = (std::max<std::uint64_t>(limit.rlim_cur / 2, taken + 2) - taken) / 2;
  const std::uint64_t excess = group.largest(wanted - std::min<std::uint64_t>(wanted, fitting));
  if (excess > 0 && group.rank() == 0) {
    log_warning(proto::concat("the pool holds ", wanted - excess, " of the ", wanted,
                              " files of open-files, for want of file descriptors (ulimit -Hn)"));
  }
  return static_cast<std::uint32_t>(wanted - excess);
}

}  // namespace

Storage::Storage(const AggregatorGroup& group, const StorageSettings& settings, std::uint64_t scratch_bytes,
                 const ForkServer* inspector)
    : group_(group),
      settings_(settings),
      scratch_bytes_(scratch_bytes),
      inspector_(inspector),
      pool_(files_that_fit(group, std::max(settings.open_files, 1U))) {}

std::unique_ptr<CrashSafeFile> Storage::create(const std::filesystem::path& path,
                                               const proto::FileOptions& options) {
  auto file = std::make_unique<CrashSafeFile>(*this, path, Mode::append, options);
  file->create();
  return file;
}

std::unique_ptr<CrashSafeFile> Storage::open(const std::filesystem::path& path, Mode mode,
                                             const proto::FileOptions& options) {
  auto file = std::make_unique<CrashSafeFile>(*this, path, mode, options);
  file->open();
  return file;
}

const Driver& Storage::driver(Format format, Caching caching) const {
  if (caching == Caching::unsafe) {
    return is_netcdf4(format) ? single_node_hdf5_ : single_node_classic_;
  }
  return is_netcdf4(format) ? hdf5_ : classic_;
}

bool extends(const proto::Schema& later, const proto::Schema& earlier) {
  const auto begins_with = [](const auto& all, const auto& first, auto same) {
    return all.size() >= first.size() && std::equal(first.begin(), first.end(), all.begin(), same);
  };
  return later.format() == earlier.format() &&
         begins_with(later.groups(), earlier.groups(),
                     [](const proto::Group& a, const proto::Group& b) { return a.name == b.name; }) &&
         begins_with(later.dimensions(), earlier.dimensions(),
                     [](const proto::Dimension& a, const proto::Dimension& b) {
                       return a.name == b.name && a.unlimited == b.unlimited &&
                              (a.unlimited ? a.length <= b.length : a.length == b.length);
                     }) &&
         begins_with(later.variables(), earlier.variables(),
                     [](const proto::Variable& a, const proto::Variable& b) {
                       return a.name == b.name && a.type == b.type && a.dimensions == b.dimensions;
                     });
}

std::unique_ptr<ForkServer> start_inspector() {
  return std::make_unique<ForkServer>(hdf5::start_library, hdf5::packed_inventory);
}

}  // namespace millrace::server
