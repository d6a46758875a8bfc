#include "server/storage/warning.hpp"

#include <spdlog/spdlog.h>

namespace millrace::server {

void warn(const std::string& message) {
  spdlog::warn(message);
}

}  // namespace millrace::server
