// millrace run: a model with a server beside it.
#include <iostream>

#include "launch/cli/command.hpp"
#include "launch/supervise/allocation.hpp"
#include "launch/supervise/dry_run.hpp"
#include "launch/supervise/sidecar.hpp"
#include "launch/supervise/signals.hpp"

namespace millrace::launch {
namespace {

using namespace std::chrono_literals;

// For the last messages of a model that ended without finish().
constexpr std::chrono::milliseconds last_words = 2s;

Environment model_environment(const Configuration& configuration, const Sidecar& sidecar) {
  Environment environment = permissive_mpi_environment();
  for (const Configuration::Given& given : configuration.given) {
    if ((given.setting->scopes & scope::client) != 0) {
      environment[given.setting->variable()] = given.text;
    }
  }
  environment["MILLRACE_CONTACT"] = sidecar.contact();
  return environment;
}

int supervise(Process& model, Sidecar& sidecar) {
  bool server_missed = false;
  while (!model.status()) {
    if (!server_missed && sidecar.has_ended()) {
      std::cerr << "millrace: the server has ended before the model, whose next output will fail\n";
      server_missed = true;
    }
    // The model has had a terminal's signal already, and mpirun takes a second one as "abort at once".
    if (const std::optional<Signal> signal = next_signal(1s); signal && !signal->from_terminal) {
      model.send(signal->number);
    }
  }
  return *model.status();
}

int run_model(const Invocation& invocation, Sidecar& sidecar) {
  try {
    Process model(Program{.arguments = invocation.program,
                          .environment = model_environment(invocation.configuration, sidecar)});
    return supervise(model, sidecar);
  } catch (const Error& error) {
    std::cerr << "millrace: " << error.what() << '\n';
    return error.code() == ErrorCode::not_found ? 127 : 126;  // as a shell does
  }
}

int run(const Invocation& invocation) {
  hold_signals();
  Sidecar sidecar(invocation.configuration);
  const int status = run_model(invocation, sidecar);
  while (next_signal(0ms)) {
    // What came while the model was ending was meant for it, and must not cut the drain short.
  }
  try {
    sidecar.stop(last_words);
  } catch (const Error& error) {
    std::cerr << "millrace: " << error.what() << '\n';
    return status != 0 ? status : 1;
  }
  return status;
}

}  // namespace

Command run_command() {
  const auto dry = std::make_shared<bool>(false);
  return {.name = "run",
          .help = "Start a server, run a model, and wait until its output is stored",
          .scopes = scope::server | scope::sidecar | scope::client,
          .options = {{.name = "--dry-run",
                       .value = "",
                       .help = "Print what would be started",
                       .take = [dry](const std::string&) { *dry = true; }}},
          .takes_program = true,
          .execute = [dry](const Invocation& given) {
            Invocation fitted{.configuration = fit_to_allocation(given.configuration, given.program),
                              .program = given.program};
            fitted.configuration.choose("summary", "true", "run");
            if (*dry) {
              print_dry_run(std::cout, fitted);
              return 0;
            }
            return run(fitted);
          }};
}

}  // namespace millrace::launch
