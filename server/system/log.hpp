// The server's messages, on standard error.
#pragma once

#include <string_view>

namespace millrace::server {

void start_logging();
void log_warning(std::string_view text);
void log_error(std::string_view text);

}  // namespace millrace::server
