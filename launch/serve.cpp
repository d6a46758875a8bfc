// millrace serve and millrace stop: a standing server.
#include "server/serve.hpp"

#include <memory>
#include <thread>

#include "launch/command.hpp"
#include "proto/errors.hpp"
#include "proto/spelling.hpp"
#include "server/admin.hpp"

namespace millrace::launch {
namespace {

using namespace std::chrono_literals;

const server::Settings& settings_with_contact(const Invocation& invocation) {
  if (invocation.configuration.server.contact.empty()) {
    proto::fail(ErrorCode::invalid, "name the server's contact file with --contact or MILLRACE_CONTACT");
  }
  return invocation.configuration.server;
}

int stop(const server::Settings& settings, std::chrono::milliseconds grace) {
  server::request_stop(settings.contact, grace, settings.timeout);

  // The server removes its contact file last of all.
  const auto deadline = std::chrono::steady_clock::now() + grace + settings.timeout;
  while (std::filesystem::exists(settings.contact)) {
    if (std::chrono::steady_clock::now() > deadline) {
      proto::fail(ErrorCode::connection, "the server at '", settings.contact.string(),
                  "' took the request to stop, but has not ended yet");
    }
    std::this_thread::sleep_for(20ms);
  }
  return 0;
}

}  // namespace

Command serve_command() {
  return {.name = "serve",
          .help = "Be one aggregator of a server; start several with mpirun or srun",
          .scopes = scope::server,
          .execute = [](const Invocation& invocation) {
            return server::serve(settings_with_contact(invocation));
          }};
}

Command stop_command() {
  const auto grace = std::make_shared<std::chrono::milliseconds>(1min);
  return {.name = "stop",
          .help = "Let a running server finish its jobs, and wait for it to end",
          .scopes = scope::admin,
          .options = {{"--grace", "TIME", "How long running jobs may go on (60s)",
                       [grace](const std::string& text) { *grace = proto::parse_duration(text); }}},
          .execute = [grace](const Invocation& invocation) {
            return stop(settings_with_contact(invocation), *grace);
          }};
}

}  // namespace millrace::launch
