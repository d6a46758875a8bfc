#include "clientlib/core/paths.hpp"

#include <unistd.h>

#include <climits>
#include <fstream>

#include "clientlib/core/connection/own_closes.hpp"
#include "proto/base/limits.hpp"
#include "proto/paths/name_cache.hpp"

namespace millrace::client {

namespace {

// The path, and where each link in its last part leads. On NFS and FUSE, a node that has looked a name up
// goes on finding that file for a while, after another node has replaced it. The model may be about to read
// the file by itself, so there the name is left alone.
std::vector<std::filesystem::path> through_links(const std::filesystem::path& path) {
  const Unguarded unguarded;
  std::vector paths{path};
  std::error_code ignored;
  while (paths.size() <= proto::limits::links && !proto::keeps_names_for_a_time(paths.back().parent_path()) &&
         is_symlink(paths.back(), ignored)) {
    paths.push_back(paths.back().parent_path() / read_symlink(paths.back(), ignored));
  }
  return paths;
}

}  // namespace

std::vector<proto::NameHash> names_of(const std::filesystem::path& path) {
  std::vector<proto::NameHash> names;
  for (const std::filesystem::path& each : through_links(path)) {
    names.push_back(proto::name_hash(each.c_str()));
  }
  return names;
}

bool looks_creatable(const std::filesystem::path& path) {
  const Unguarded unguarded;
  const std::filesystem::path target = through_links(path).back();
  if (!target.has_filename() || target.filename().native().size() > NAME_MAX ||
      ::access((target.parent_path() / ".").c_str(), W_OK | X_OK) != 0) {
    return false;
  }
  if (proto::keeps_names_for_a_time(target.parent_path())) {
    return true;
  }
  std::error_code failure;
  const std::filesystem::file_type type = status(target, failure).type();
  return type == std::filesystem::file_type::not_found ||
         (type == std::filesystem::file_type::regular && ::access(target.c_str(), W_OK) == 0);
}

proto::SeenDirectory seen_directory(std::filesystem::path path, bool may_be_servers_alone) {
  const Unguarded unguarded;
  path = through_links(path).back();
  std::optional<proto::SeenDirectory> seen = proto::see_directory(path.parent_path());
  for (path = path.parent_path(); !seen && !may_be_servers_alone && path.has_relative_path();) {
    path = path.parent_path();
    seen = proto::see_directory(path);
  }
  return seen.value_or(proto::SeenDirectory());
}

// umask() can read the mask only by changing it, which would affect the model's other threads.
std::optional<std::uint32_t> current_umask() {
  constexpr std::string_view label = "Umask:";
  constexpr int octal = 8;
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(label)) {
      return std::stoul(line.substr(label.size()), nullptr, octal);
    }
  }
  return std::nullopt;
}

}  // namespace millrace::client
