// Trials of MPI-IO on a real file system. Both are collective, and their finding is aggregator 0's.
#pragma once

#include <filesystem>

#include "server/doctor/finding.hpp"
#include "server/settings.hpp"
#include "server/team.hpp"

namespace millrace::server::doctor {

// All processes write interleaved words of one block, many times over.
Finding try_small_writes(const Team& team, const std::filesystem::path& path,
                         const StorageSettings& settings);

// All processes write past a file-size limit.
Finding try_failing_write(const Team& team, const std::filesystem::path& path,
                          const StorageSettings& settings);

}  // namespace millrace::server::doctor
