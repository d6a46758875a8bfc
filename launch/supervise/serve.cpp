// millrace serve and millrace stop: a standing server.
#include "server/serve.hpp"

#include "launch/cli/command.hpp"
#include "proto/base/errors.hpp"
#include "server/admin.hpp"

namespace millrace::launch {
namespace {

using namespace std::chrono_literals;

int stop(const Invocation& invocation) {
  const server::Settings& settings = settings_with_contact(invocation);
  // The default grace is longer than after a signal, because no SIGKILL follows a stop request.
  const std::chrono::milliseconds grace = invocation.configuration.was_given("grace") ? settings.grace : 1min;
  server::stop_and_wait(settings.contact, grace, settings.timeout);
  return 0;
}

}  // namespace

const server::Settings& settings_with_contact(const Invocation& invocation) {
  if (invocation.configuration.server.contact.empty()) {
    proto::fail(ErrorCode::invalid, "name the server's contact file with --contact or MILLRACE_CONTACT");
  }
  return invocation.configuration.server;
}

Command serve_command() {
  return {.name = "serve",
          .help = "Be one aggregator of a server; start several with mpirun or srun",
          .scopes = scope::server | scope::standing,
          .execute = [](const Invocation& invocation) {
            return server::serve(settings_with_contact(invocation));
          }};
}

Command stop_command() {
  return {.name = "stop",
          .help = "Let a running server finish its jobs, and wait for it to end",
          .scopes = scope::admin,
          .execute = stop};
}

}  // namespace millrace::launch
