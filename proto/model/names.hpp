// netCDF's rules for names.
#pragma once

#include <string>
#include <string_view>

namespace millrace::proto {

// The form in which netCDF stores and compares names: Unicode NFC. Throws if `name` is not UTF-8.
std::string normalised(std::string_view name);

// The same for a path through groups, which loses its leading "/".
std::string normalised_path(std::string_view path);

// Throws, with the reason, unless netCDF allows this as one name.
void check_name(std::string_view name);

std::string_view parent_of(std::string_view path);  // "a/b" for "a/b/T", and "" for "T"
std::string_view leaf_of(std::string_view path);    // "T" for both

}  // namespace millrace::proto
