#include "server/storage/files/same_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <thread>

#include "server/storage/files/caching.hpp"
#include "server/storage/files/name_cache.hpp"

namespace millrace::server {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr auto lookup_timeout = 3s;  // FUSE clients keep names and sizes for one second by default

struct FileIdentity {
  std::uint64_t inode = 0;
  std::uint64_t size = 0;
};

FileIdentity identity_of(const Descriptor& file, std::string_view name) {
  struct stat status {};
  check_system(::fstat(file.number(), &status), "examine", name);
  return {.inode = status.st_ino, .size = static_cast<std::uint64_t>(status.st_size)};
}

// Another program may be appending to the file, so it may have grown.
Descriptor open_if_same(const fs::path& path, int flags, const FileIdentity& wanted, std::string_view name) {
  Descriptor file(::open(path.c_str(), flags | O_CLOEXEC));
  struct stat status {};
  if (!file || ::fstat(file.number(), &status) != 0) {
    if (errno != ENOENT && errno != ENOTDIR && errno != ESTALE) {
      fail_system(errno, "open", name);
    }
    return {};
  }
  if (status.st_ino != wanted.inode) {
    return {};
  }
  if (static_cast<std::uint64_t>(status.st_size) < wanted.size) {
    drop_cache(file);
  }
  return identity_of(file, name).size >= wanted.size ? std::move(file) : Descriptor();
}

Descriptor await_same(const fs::path& path, int flags, const FileIdentity& wanted, std::string_view name) {
  const auto deadline = std::chrono::steady_clock::now() + lookup_timeout;
  Descriptor file = open_if_same(path, flags, wanted, name);
  for (auto pause = 0ms; !file && std::chrono::steady_clock::now() < deadline; pause = 2 * pause + 20ms) {
    std::this_thread::sleep_for(pause);
    renew_names(path);
    file = open_if_same(path, flags, wanted, name);
  }
  return file;
}

}  // namespace

std::optional<std::uint32_t> open_same_file(const AggregatorGroup& group, Descriptor& file,
                                            const fs::path& path, int flags, std::string_view name) {
  std::array<std::uint64_t, 2> first{};
  group.on_first([&] {
    const FileIdentity identity = identity_of(file, name);
    first = {identity.inode, identity.size};
  });
  group.maximum(first);
  group.together([&] {
    if (group.rank() != 0) {
      file = await_same(path, flags, {.inode = first[0], .size = first[1]}, name);
    }
  });
  const std::uint64_t from_the_end = group.largest(file ? 0 : group.size() - group.rank());
  return from_the_end == 0 ? std::nullopt : std::optional<std::uint32_t>(group.size() - from_the_end);
}

}  // namespace millrace::server
