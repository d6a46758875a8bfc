// millrace serve and millrace stop: a standing server.
#include "server/serve.hpp"

#include <thread>

#include "launch/command.hpp"
#include "proto/errors.hpp"
#include "server/admin.hpp"

namespace millrace::launch {
namespace {

using namespace std::chrono_literals;

int stop(const Invocation& invocation) {
  const server::Settings& settings = settings_with_contact(invocation);
  // Unlike a signal, a request is not followed by SIGKILL, and so can afford to wait.
  const std::chrono::milliseconds grace = invocation.configuration.was_given("grace") ? settings.grace : 1min;
  const proto::Contact server = server::request_stop(settings.contact, grace, settings.timeout);
  const proto::Address& first = server.aggregators.front();

  // The server removes its contact file last of all, and another server may then write its own there.
  const auto deadline = std::chrono::steady_clock::now() + grace + settings.timeout;
  const auto is_listed = [&] { return proto::read_contact(settings.contact) == server; };
  while (is_listed()) {
    if (proto::has_ended(first.machine, first.pid) && is_listed()) {
      proto::fail(ErrorCode::connection, "the server at '", settings.contact.string(),
                  "' died while it was stopping; its jobs' files hold only what was synced");
    }
    if (std::chrono::steady_clock::now() > deadline) {
      proto::fail(ErrorCode::connection, "the server at '", settings.contact.string(),
                  "' took the request to stop, but has not ended yet");
    }
    std::this_thread::sleep_for(20ms);
  }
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
