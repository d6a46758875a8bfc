// millrace run: a model with a server beside it.
#include <iostream>

#include "launch/cli/command.hpp"
#include "launch/supervise/allocation.hpp"
#include "launch/supervise/dry_run.hpp"
#include "launch/supervise/interception.hpp"
#include "launch/supervise/libraries.hpp"
#include "launch/supervise/sidecar.hpp"
#include "launch/supervise/signals.hpp"
#include "proto/base/printable.hpp"

namespace millrace::launch {
namespace {

using namespace std::chrono_literals;

// How long the server waits for the last messages of a model that ended without finish().
constexpr std::chrono::milliseconds grace_after_model = 2s;

Environment model_environment(const Configuration& configuration, const Sidecar& sidecar,
                              const std::optional<Interception>& interception) {
  Environment environment = permissive_mpi_environment();
  for (const Configuration::Given& given : configuration.given) {
    if ((given.setting->scopes & scope::client) != 0) {
      environment[given.setting->variable()] = given.text;
    }
  }
  environment["MILLRACE_CONTACT"] = sidecar.contact();
  // A model's build may not record where it has found what it takes for ParallelIO.
  if (const std::filesystem::path links = library_directory() / "millrace/pio/lib"; exists(links)) {
    std::string& directories = environment["LD_LIBRARY_PATH"];
    directories += (directories.empty() ? "" : ":") + links.string();
  }
  if (interception) {
    interception->prepare(environment);
  }
  return environment;
}

int supervise(Process& model, Sidecar& sidecar) {
  bool server_end_reported = false;
  while (!model.status()) {
    if (!server_end_reported && sidecar.has_ended()) {
      proto::print_message("the server has ended before the model, whose next output will fail");
      server_end_reported = true;
    }
    const std::optional<Signal> signal = next_signal(1s);
    // The terminal sends its signals to the model too, and mpirun takes a second one as "abort at once".
    if (signal && !signal->from_terminal) {
      model.send(signal->number);
    }
  }
  return *model.status();
}

int run_model(const Invocation& invocation, Sidecar& sidecar,
              const std::optional<Interception>& interception) {
  try {
    Process model(Program{.arguments = invocation.program,
                          .environment = model_environment(invocation.configuration, sidecar, interception)});
    return supervise(model, sidecar);
  } catch (const Error& error) {
    proto::print_message(error.what());
    return error.code() == ErrorCode::not_found ? 127 : 126;  // as a shell does
  }
}

// `preloaded` is empty without --intercept.
int run(const Invocation& invocation, const std::string& preloaded) {
  hold_signals();
  Sidecar sidecar(invocation.configuration);
  std::optional<Interception> interception;
  if (!preloaded.empty()) {
    interception.emplace(sidecar.contact(), preloaded);
  }
  const int status = run_model(invocation, sidecar, interception);
  // Discard the signals that arrived while the model was ending. They were meant for the model, and must not
  // interrupt the server while it stores the remaining output.
  for (bool pending = true; pending;) {
    pending = next_signal(0ms).has_value();
  }
  try {
    sidecar.stop(grace_after_model);
  } catch (const Error& error) {
    proto::print_message(error.what());
    return status != 0 ? status : 1;
  }
  if (interception && invocation.configuration.server.reports.summary) {
    interception->print_summary(status == 0);
  }
  return status;
}

}  // namespace

Command run_command() {
  const auto dry = std::make_shared<bool>(false);
  const auto intercepts = std::make_shared<bool>(false);
  return {.name = "run",
          .help = "Start a server, run a model, and wait until its output is stored",
          .scopes = scope::server | scope::sidecar | scope::client,
          .options = {switch_option("--intercept",
                                    "Serve the files that the model writes through netCDF-C or PnetCDF",
                                    *intercepts),
                      switch_option("--dry-run", "Print what would be started", *dry)},
          .takes_program = true,
          .execute = [dry, intercepts](const Invocation& given) {
            Invocation fitted{.configuration = fit_to_allocation(given.configuration, given.program),
                              .program = given.program};
            fitted.configuration.choose("summary", "true", "run");
            const std::string preloaded = *intercepts ? libraries_to_preload() : "";
            if (*dry) {
              print_dry_run(std::cout, fitted, preloaded);
              return 0;
            }
            return run(fitted, preloaded);
          }};
}

}  // namespace millrace::launch
