#include "server/storage/file_systems/file_systems.hpp"

#include <sys/stat.h>

#include "proto/base/errors.hpp"
#include "server/storage/file_systems/cache_probe.hpp"
#include "server/system/log.hpp"

namespace millrace::server {

std::uint64_t FileSystems::device_of(const std::filesystem::path& directory) const {
  struct stat status {};
  return group_.largest(group_.rank() == 0 && ::stat(directory.c_str(), &status) == 0 ? status.st_dev : 0);
}

void FileSystems::note_unsafe(const std::filesystem::path& directory, const std::string& fault) {
  unsafe_.insert(device_of(directory));
  if (group_.rank() == 0) {
    log_warning(proto::concat("aggregator 0 alone writes and reads the file system of '", directory.string(),
                              "', because ", fault));
  }
}

// If the probe cannot run in this directory, the result is not remembered: it may run in another one.
Caching FileSystems::probe(const std::filesystem::path& directory) try {
  CacheProbe probe(group_, directory);
  for (const auto trial :
       {&CacheProbe::try_names, &CacheProbe::try_flushed_writes, &CacheProbe::try_shared_page}) {
    const std::optional<std::string> fault = (probe.*trial)();
    if (fault) {
      note_unsafe(directory, *fault);
      return Caching::unsafe;
    }
  }
  safe_.insert(device_of(directory));
  return Caching::separate;
} catch (const Error& error) {
  if (group_.rank() == 0) {
    log_warning(proto::concat("aggregator 0 alone writes a file in '", directory.string(),
                              "', because its file system could not be probed: ", error.what()));
  }
  return Caching::unsafe;
}

Caching FileSystems::caching_of(const std::filesystem::path& directory, Mode mode) {
  if (shares_one_cache(group_, directory)) {
    return Caching::shared;
  }
  const std::uint64_t device = device_of(directory);
  const bool is_new = seen_.insert(device).second;
  if (const auto fault = is_new ? known_cache_fault(group_, directory) : std::nullopt) {
    note_unsafe(directory, *fault);
  }
  if (unsafe_.contains(device)) {
    return Caching::unsafe;
  }
  if (mode == Mode::read || safe_.contains(device)) {
    return Caching::separate;
  }
  return probe(directory);
}

}  // namespace millrace::server
