// Trials of a site's MPI and file system, under the settings that a server uses.
#pragma once

#include <cstdint>
#include <filesystem>

#include "server/system/settings.hpp"

namespace millrace::server {

// Call it in every process of an MPI job. It starts MPI, writes in `scratch`, and prints each finding on
// standard output as it is made. Returns the exit status: a failure if output would not be safe.
int examine_site(const std::filesystem::path& scratch, const StorageSettings& settings,
                 std::uint64_t staging);

}  // namespace millrace::server
