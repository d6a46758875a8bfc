#include "server/steps/job_paths.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "proto/base/errors.hpp"
#include "server/storage/files/name_cache.hpp"
#include "server/storage/files/permissions.hpp"
#include "server/system/descriptor.hpp"

namespace millrace::server {

namespace fs = std::filesystem;

void check_confined(const fs::path& path, const fs::path& root) try {
  if (root.empty()) {
    return;
  }
  constexpr int most_links = 40;
  const fs::path top = fs::canonical(root);
  fs::path real = fs::weakly_canonical(path);
  for (int links = 0; links < most_links && fs::is_symlink(real); ++links) {
    real = fs::weakly_canonical(real.parent_path() / fs::read_symlink(real));
  }
  if (real == top || std::mismatch(top.begin(), top.end(), real.begin(), real.end()).first != top.end()) {
    proto::fail(ErrorCode::denied, "'", path.string(), "' is outside '", root.string(),
                "', to which this server is confined");
  }
} catch (const fs::filesystem_error& error) {
  fail_system(error.code().value(), "resolve", error.path1().string());
}

// The model may just have made or renamed the directory, and this node may still know the one before.
void check_same_directory(const proto::SeenDirectory& seen, const fs::path& path) {
  if (seen.path().empty() || proto::is_seen_here(seen)) {
    return;
  }
  renew_names(seen.path());
  if (!proto::is_seen_here(seen)) {
    proto::fail(ErrorCode::not_found, "cannot use '", path.string(),
                "': the server does not have the model's directory '", seen.path(),
                "'. A container or a node's own disk may hide it, or it has been renamed. The model and the "
                "server must see it under the same path");
  }
}

void check_can_add(const fs::path& path) {
  check_system(::access((path.parent_path() / ".").c_str(), W_OK | X_OK), "create", path.string());
}

void check_can_create(const fs::path& path) {
  check_can_add(path);
  if (std::error_code ignored; fs::is_directory(path, ignored)) {
    proto::fail(ErrorCode::exists, "cannot create '", path.string(), "': it is a directory");
  }
}

void make_directories(const fs::path& directory, std::optional<std::uint32_t> umask) {
  if (std::error_code ignored; fs::exists(directory, ignored)) {
    return;
  }
  // check_confined() cannot know where `..` leads from a directory that does not exist yet.
  if (directory.filename() == "..") {
    proto::fail(ErrorCode::denied, "'", directory.string(), "' goes up from a directory that does not exist");
  }
  make_directories(directory.parent_path(), umask);
  const Permissions permissions = Permissions::for_new(directory.parent_path(), umask, 0777);
  const int result = ::mkdir(directory.c_str(), permissions.initial_mode());
  check_system(errno == EEXIST ? 0 : result, "make the directory", directory.string());
  if (result == 0) {
    permissions.give_to(Descriptor(directory, O_RDONLY, "open", directory.string()));
  }
  Descriptor(directory.parent_path(), O_RDONLY, "flush", directory.string()).sync(directory.string());
}

}  // namespace millrace::server
