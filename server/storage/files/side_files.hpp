// The names of the files that the server keeps beside a data file.
#pragma once

#include <filesystem>

namespace millrace::server {

// Each adds a suffix to the name. If that would pass the longest name of the file system, the end of the name
// gives way to "~" and a checksum of all of it.
std::filesystem::path partial_path(const std::filesystem::path& path);
std::filesystem::path journal_path(const std::filesystem::path& path);
std::filesystem::path moving_path(const std::filesystem::path& partial);  // its copy, while data moves

}  // namespace millrace::server
