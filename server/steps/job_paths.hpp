// Checks of the paths that jobs name, and the directories that streams make. None of these is collective.
#pragma once

#include <filesystem>
#include <optional>

#include "proto/model/file_options.hpp"
#include "proto/paths/seen_directory.hpp"

namespace millrace::server {

// Throws unless the path lies under `root`, or `root` is empty. Follows `..` and every link, also one to a
// file that does not exist yet.
void check_confined(const std::filesystem::path& path, const std::filesystem::path& root);

// Throws if this process finds another directory than the model does, on the way to `path`.
void check_same_directory(const proto::SeenDirectory& seen, const std::filesystem::path& path);

// Throws unless the path's directory exists and may be written.
void check_can_add(const std::filesystem::path& path);

// The same, and throws if the path is a directory.
void check_can_create(const std::filesystem::path& path);

// Makes the directory and its missing parents, under the model's umask. They are on storage when this
// returns.
void make_directories(const std::filesystem::path& directory, std::optional<std::uint32_t> umask);

}  // namespace millrace::server
