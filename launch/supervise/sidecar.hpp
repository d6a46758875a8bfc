// A server that lives as long as one command.
#pragma once

#include <chrono>
#include <filesystem>
#include <optional>

#include "launch/cli/settings.hpp"
#include "launch/supervise/process.hpp"
#include "launch/supervise/scratch.hpp"
#include "proto/net/contact.hpp"

namespace millrace::launch {

// This process's environment, in which mpirun also runs as root and with more ranks than cores. What the user
// has set stays.
Environment permissive_mpi_environment();

std::string built_in_mpiexec();  // of the MPI that Millrace was built with

// The launcher command that starts `millrace COMMAND` once for each aggregator, with the user's settings of
// `scopes`. MPI keeps its own files in `scratch`.
Program launcher_program(const std::string& command, Scopes scopes, const Configuration& configuration,
                         const std::filesystem::path& scratch);

// Needs hold_signals(), and throws Interrupted if a signal arrives while it waits.
class Sidecar {
 public:
  // Returns once the server listens.
  explicit Sidecar(const Configuration& configuration);
  Sidecar(const Sidecar&) = delete;
  Sidecar& operator=(const Sidecar&) = delete;
  ~Sidecar();

  const std::filesystem::path& contact() const { return contact_; }
  bool has_ended() { return process_->status().has_value(); }

  // Gives jobs that are still running `grace`, and waits for the server to store what it has and end. Throws
  // if it died, or if any job's output failed.
  void stop(std::chrono::milliseconds grace);

 private:
  void wait_until_listening(std::chrono::milliseconds timeout);
  void drain(std::chrono::milliseconds grace);

  Scratch scratch_{std::filesystem::temp_directory_path(), "millrace-"};
  std::filesystem::path contact_;
  std::chrono::milliseconds timeout_;
  std::optional<Process> process_;
  std::vector<proto::Address> aggregators_;
  bool asked_to_stop_ = false;
};

}  // namespace millrace::launch
