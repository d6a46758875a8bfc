#include "server/storage/storage.hpp"

#include <sys/resource.h>

#include <algorithm>

#include "proto/base/errors.hpp"
#include "server/storage/hdf5/metadata/inspector.hpp"
#include "server/storage/pooled_file.hpp"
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
  std::uint64_t excess = wanted - std::min<std::uint64_t>(wanted, fitting);
  group.maximum({&excess, 1});
  if (excess > 0 && group.rank() == 0) {
    log_warning(proto::concat("the pool holds ", wanted - excess, " of the ", wanted,
                              " files of open-files, for want of file descriptors (ulimit -Hn)"));
  }
  return static_cast<std::uint32_t>(wanted - excess);
}

}  // namespace

struct Storage::Parts : SharedStorageState {};

Storage::Storage(const AggregatorGroup& group, const StorageSettings& settings, std::uint64_t scratch_bytes,
                 const ForkServer* inspector)
    : parts_(new Parts{{.group = group,
                        .settings = settings,
                        .scratch_bytes = scratch_bytes,
                        .inspector = inspector,
                        .pool = Pool(files_that_fit(group, std::max(settings.open_files, 1U)))}}) {}

Storage::~Storage() = default;

std::unique_ptr<StoredFile> Storage::create(const std::filesystem::path& path,
                                            const proto::FileOptions& options) {
  auto file = std::make_unique<PooledFile>(*parts_, path, Mode::append, options);
  file->create();
  return file;
}

std::unique_ptr<StoredFile> Storage::open(const std::filesystem::path& path, Mode mode,
                                          const proto::FileOptions& options) {
  auto file = std::make_unique<PooledFile>(*parts_, path, mode, options);
  file->open();
  return file;
}

std::size_t Storage::open_files() const {
  return parts_->pool.size();
}

std::uint64_t Storage::evictions() const {
  return parts_->pool.evictions();
}

bool Storage::cannot_shut_down() const {
  return parts_->hdf5->cannot_shut_down() || parts_->single_node_hdf5->cannot_shut_down();
}

proto::Region Target::region(const proto::Schema& schema) const {
  if (slab) {
    return {schema.shape(variable), *slab};
  }
  const std::uint64_t elements = proto::element_count(shape);
  return proto::Region({.begin = record.value_or(0) * elements, .end = (record.value_or(0) + 1) * elements});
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
