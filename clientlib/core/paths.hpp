// What the server must know of the model's process to use a path as the model itself would.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "proto/model/file_options.hpp"
#include "proto/paths/file_names.hpp"
#include "proto/paths/seen_directory.hpp"

namespace millrace::client {

// The last part of the absolute path, and of each link that it leads through.
std::vector<proto::NameHash> names_of(const std::filesystem::path& path);

// Whether this process sees nothing that would keep a file from being created there, or replaced.
bool looks_creatable(const std::filesystem::path& path);

// The nearest directory above the absolute path that exists, after a link at the end of the path is followed.
// With `may_be_servers_alone` it is the file's own directory, or none if the model has no such directory.
proto::SeenDirectory seen_directory(std::filesystem::path path, bool may_be_servers_alone);

std::optional<std::uint32_t> current_umask();

}  // namespace millrace::client
