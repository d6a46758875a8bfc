// The rules for taking a name from an existing file. Values that may have been confirmed are destroyed only
// once their replacement is stored. Nothing here is collective, and `name` is for messages.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "proto/model/file_options.hpp"

namespace millrace::server {

bool name_is_taken(const std::filesystem::path& path);  // by anything, even a dangling link

// Whether there is a file at `path`. Throws if something else is there.
bool has_regular_file(const std::filesystem::path& path, std::string_view action, std::string_view name);

// Throws unless a new file may be published as `target`. Returns whether it will replace one.
bool check_replaceable(const std::filesystem::path& target, const proto::FileOptions& options,
                       std::string_view name);

// Frees the name of the partial file of `target`. One that an earlier run left is removed if nothing in it is
// confirmed, and is otherwise set aside with its journal. Returns the files that are set aside.
std::vector<std::filesystem::path> free_partial_name(const std::filesystem::path& target,
                                                     std::string_view name);

// The files that were set aside from the name `partial`, oldest first.
std::vector<std::filesystem::path> earlier_partials(const std::filesystem::path& partial);

void remove_with_journal(const std::filesystem::path& path);

}  // namespace millrace::server
