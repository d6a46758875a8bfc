// The names of the files that the server keeps beside a data file.
#pragma once

#include <filesystem>
#include <string_view>

namespace millrace::server {

// Each adds a suffix to the name. If the result would be too long for the file system, the end of the name is
// replaced by "~" and a checksum of the whole name.
std::filesystem::path partial_path(const std::filesystem::path& path);
std::filesystem::path journal_path(const std::filesystem::path& path);
std::filesystem::path moving_path(const std::filesystem::path& partial);  // its copy, while data moves
std::filesystem::path earlier_path(const std::filesystem::path& partial, std::size_t number);  // from 1

// Beside a stream's file: what a run has displaced of it, a copy of its first records that is about to take
// its place, and a file with only the constants that a restart would store in it.
constexpr std::string_view displaced_suffix = ".displaced";
constexpr std::string_view shortened_suffix = ".shortened";
constexpr std::string_view constants_suffix = ".constants";
std::filesystem::path displaced_path(const std::filesystem::path& path, std::size_t number);  // from 1
std::filesystem::path shortened_path(const std::filesystem::path& path);
std::filesystem::path constants_path(const std::filesystem::path& path);

}  // namespace millrace::server
