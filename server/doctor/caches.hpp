// Runs the server's trials of a file system's caches, and words the results for `millrace doctor`.
#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "server/doctor/finding.hpp"
#include "server/system/aggregator_group.hpp"

namespace millrace::server::doctor {

// Takes a subject, and the collective trial that gives its finding.
using AddFinding = std::function<void(std::string_view subject, const std::function<Finding()>& trial)>;

// Collective.
void try_caches(const AggregatorGroup& group, const std::filesystem::path& directory, const AddFinding& add);

}  // namespace millrace::server::doctor
