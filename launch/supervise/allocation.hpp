// Fits a sidecar to the batch allocation that it is started in.
#pragma once

#include <string>
#include <vector>

#include "launch/cli/settings.hpp"

namespace millrace::launch {

// Chooses the launcher, the number of aggregators, the interface and the contact file, each unless the user
// has. `model` is the command that will run beside the server.
Configuration fit_to_allocation(Configuration configuration, const std::vector<std::string>& model);

}  // namespace millrace::launch
