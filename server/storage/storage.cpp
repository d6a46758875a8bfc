#include "server/storage/storage.hpp"

#include <algorithm>

#include "server/storage/mpi_io.hpp"
#include "server/storage/pooled_file.hpp"
#include "server/storage/warning.hpp"

namespace millrace::server {
namespace {

constexpr std::uint32_t most_open_files = 1000;  // PnetCDF has room for 1,024

bool must_verify(const Team& team) {
  std::uint64_t hidden = team.rank() == 0 && hides_write_errors() ? 1 : 0;
  if (hidden != 0) {
    warn(
        "this MPI-IO (ompio) reported a test write that had to fail as a success, so every write will be "
        "read back; ROMIO is faster and safer");
  }
  team.maximum({&hidden, 1});
  return hidden != 0;
}

}  // namespace

struct Storage::Parts : Commons {};

Storage::Storage(const Team& team, const StorageSettings& settings, std::uint64_t scratch_bytes)
    : parts_(new Parts{{.team = team,
                        .settings = settings,
                        .scratch_bytes = scratch_bytes,
                        .classic = classic_driver(team),
                        .hdf5 = hdf5_driver(team, settings.open_datasets),
                        .pool = Pool(std::clamp(settings.open_files, 1U, most_open_files)),
                        .verifies = settings.verify || must_verify(team)}}) {}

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
  return parts_->classic->wedged() || parts_->hdf5->wedged();
}

}  // namespace millrace::server
