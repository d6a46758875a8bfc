// A server that lives as long as one command.
#pragma once

#include <chrono>
#include <filesystem>
#include <optional>

#include "launch/process.hpp"
#include "launch/settings.hpp"
#include "proto/contact.hpp"

namespace millrace::launch {

// This process's environment, in which mpirun also runs as root and with more ranks than cores. What the user
// has set stays.
Environment permissive_mpi_environment();

// Needs hold_signals(), and throws Interrupted if one arrives while it waits.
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
  struct Scratch {
    Scratch();
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;
    ~Scratch();

    std::filesystem::path path;
  };

  void wait_until_listening(std::chrono::milliseconds patience);
  void drain(std::chrono::milliseconds grace);

  Scratch scratch_;
  std::filesystem::path contact_;
  std::chrono::milliseconds patience_;
  std::optional<Process> process_;
  std::vector<proto::Address> aggregators_;
  bool asked_to_stop_ = false;
};

}  // namespace millrace::launch
