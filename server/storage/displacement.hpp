// Takes a stream's files out of its series without destroying them. Each step is one rename, so a kill leaves
// every file whole under some name. Nothing here is collective.
#pragma once

#include <filesystem>
#include <optional>

namespace millrace::server {

// Where the file that `path` names lies: a symbolic link is followed, even if its target does not exist.
std::filesystem::path linked_file(std::filesystem::path path);

// Throws unless the file may be renamed or replaced, and its writer is known to have ended.
void check_displaceable(const std::filesystem::path& file);

// Renames the file and its journal to the first free displaced_path(), which it returns. Does nothing if
// there is no such file.
std::optional<std::filesystem::path> displace(const std::filesystem::path& file);

// Gives a file that is not being written, and its journal, a name that is free.
void rename_with_journal(const std::filesystem::path& from, const std::filesystem::path& to);

// Puts the file's shortened copy in its place if the file itself has been displaced, and otherwise removes
// the copy. Also removes the other working files that a killed run has left beside it.
void settle_working_files(const std::filesystem::path& file);

// Throws, and leaves the file, unless it is a displaced file or a file of constants that nobody is writing.
void remove_side_file(const std::filesystem::path& file);

}  // namespace millrace::server
