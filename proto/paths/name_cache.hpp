// A node's cache of file names. With a stale one, a name leads to where it led before another node renamed,
// removed or replaced it.
#pragma once

#include <filesystem>

namespace millrace::proto {

// Whether the directory is on NFS or FUSE.
bool keeps_names_for_a_time(const std::filesystem::path& directory);

// Makes this node look up the last part of the absolute path again. It lists the directory.
void renew_entry(const std::filesystem::path& path);

}  // namespace millrace::proto
