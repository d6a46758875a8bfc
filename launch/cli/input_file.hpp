// Reads a file that the user names, with errors that say what kind of file it is.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace millrace::launch {

// The first `most` bytes of a file, or all of a shorter one. `what` says in errors what kind of file it is.
std::string read_bytes(const std::filesystem::path& path, std::string_view what,
                       std::uint64_t most = UINT64_MAX);

}  // namespace millrace::launch
