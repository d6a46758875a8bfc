// The names of the files that the server keeps beside a data file.
#pragma once

#include <filesystem>

namespace millrace::server {

// Each adds a suffix to the name. If the result would be too long for the file system, the end of the name is
// replaced by "~" and a checksum of the whole name.
std::filesystem::path partial_path(const std::filesystem::path& path);
std::filesystem::path journal_path(const std::filesystem::path& path);
std::filesystem::path moving_path(const std::filesystem::path& partial);  // its copy, while data moves

}  // namespace millrace::server
