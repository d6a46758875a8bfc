#include "server/storage/warning.hpp"

#include <spdlog/spdlog.h>

#include "server/telemetry/wording.hpp"

namespace millrace::server {

void warn(const std::string& message) {
  spdlog::warn(printable(message));
}

}  // namespace millrace::server
