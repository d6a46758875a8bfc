// millrace doctor: tests a site's MPI and file system, in processes that are launched as a server's are.
#include "server/doctor/doctor.hpp"

#include <iostream>
#include <memory>

#include "launch/cli/command.hpp"
#include "launch/supervise/allocation.hpp"
#include "launch/supervise/scratch.hpp"
#include "launch/supervise/sidecar.hpp"
#include "launch/supervise/signals.hpp"
#include "proto/base/errors.hpp"
#include "proto/base/printable.hpp"

namespace millrace::launch {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::uint32_t usual_processes = 3;

int doctor(const fs::path& directory, Configuration configuration) {
  hold_signals();
  configuration = fit_to_allocation(configuration, {});
  if (!configuration.was_given("aggregators")) {
    configuration.aggregators = usual_processes;
  }
  const Scratch files(directory, ".millrace-doctor-");
  const Scratch session(fs::temp_directory_path(), "millrace-");
  Program program = launcher_program("examine", scope::examined, configuration, session.path);
  program.arguments.push_back(files.path);
  std::cout << "Trying MPI and the file system in " << proto::printable(files.path.parent_path().string())
            << '\n'
            << std::flush;

  Process trials(program);
  const auto deadline = std::chrono::steady_clock::now() + configuration.server.storage_timeout;
  while (!trials.status()) {
    if (std::chrono::steady_clock::now() > deadline) {
      proto::fail(ErrorCode::storage, "the next trial hangs: it has not ended within --storage-timeout");
    }
    pause_unless_interrupted(100ms);
  }
  if (trials.status() != 0) {
    proto::fail(ErrorCode::storage, "this site did not pass: '", program.arguments.front(), "' ",
                trials.describe_exit());
  }
  return 0;
}

}  // namespace

Command doctor_command() {
  const auto directory = std::make_shared<fs::path>(".");
  return {
      .name = "doctor",
      .help = "Try this site's MPI, file system and limits, on each node of the allocation or in 3 processes",
      .scopes = scope::sidecar | scope::examined,
      .options = {value_option("DIR", "", "Where models will write (the working directory)", *directory,
                               parse_path)},
      .execute = [directory](const Invocation& invocation) {
        return doctor(*directory, invocation.configuration);
      }};
}

Command examine_command() {
  const auto directory = std::make_shared<fs::path>(".");
  return {.name = "examine",
          .scopes = scope::examined,
          .options = {value_option("DIR", "", "The scratch directory that 'millrace doctor' has made",
                                   *directory, parse_path)},
          .execute = [directory](const Invocation& invocation) {
            const Configuration& configuration = invocation.configuration;
            return server::examine_site(*directory, configuration.server.storage,
                                        configuration.staging.value_or(default_staging));
          }};
}

}  // namespace millrace::launch
