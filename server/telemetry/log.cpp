#include "server/telemetry/log.hpp"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

namespace millrace::server {

void start_logging() {
  spdlog::set_default_logger(
      std::make_shared<spdlog::logger>("millrace", std::make_shared<spdlog::sinks::stderr_sink_mt>()));
  spdlog::set_pattern("millrace: %l: %v");
}

void log_warning(std::string_view text) {
  spdlog::warn(text);
}

void log_error(std::string_view text) {
  spdlog::error(text);
}

}  // namespace millrace::server
