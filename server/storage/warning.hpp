#pragma once

#include <string>

namespace millrace::server {

// Writes to the server's log.
void warn(const std::string& message);

}  // namespace millrace::server
