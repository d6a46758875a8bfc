// The paths that are never a model's output, and whose use the guard does not hold back.
#pragma once

#include <string_view>

namespace millrace::client {

// Those of the system, and MPI's own files.
bool is_exempt(std::string_view path);

}  // namespace millrace::client
