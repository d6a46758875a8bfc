#include "server/storage/storage.hpp"

#include <algorithm>

#include "server/storage/pooled_file.hpp"

namespace millrace::server {

struct Storage::Parts : Commons {};

Storage::Storage(const Team& team, const StorageSettings& settings, std::uint64_t scratch_bytes)
    : parts_(new Parts{{.team = team,
                        .settings = settings,
                        .scratch_bytes = scratch_bytes,
                        .pool = Pool(std::max(settings.open_files, 1U))}}) {}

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

bool Storage::wedged() const {
  return parts_->hdf5->wedged() || parts_->single_node_hdf5->wedged();
}

}  // namespace millrace::server
