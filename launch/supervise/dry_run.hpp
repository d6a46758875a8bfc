// What `run` would start, as commands that a shell reads back unchanged.
#pragma once

#include <ostream>

#include "launch/cli/command.hpp"

namespace millrace::launch {

void print_dry_run(std::ostream& out, const Invocation& invocation, const std::string& preloaded);

}  // namespace millrace::launch
