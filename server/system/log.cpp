#include "server/system/log.hpp"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "server/system/wording.hpp"

namespace millrace::server {

void start_logging() {
  spdlog::set_default_logger(
      std::make_shared<spdlog::logger>("millrace", std::make_shared<spdlog::sinks::stderr_sink_mt>()));
  spdlog::set_pattern("millrace: %l: %v");
}

void log_warning(std::string_view text) {
  spdlog::warn(printable(text));
}

void log_error(std::string_view text) {
  spdlog::error(printable(text));
}

}  // namespace millrace::server
