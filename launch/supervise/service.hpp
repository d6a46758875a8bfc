// The server that a command's own clients use: the one at the contact file, or else a sidecar.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "launch/cli/settings.hpp"
#include "launch/supervise/sidecar.hpp"
#include "millrace/millrace.hpp"

namespace millrace::launch {

// Construct it before any thread, because it calls hold_signals(). A sidecar starts when it is first needed.
class Service {
 public:
  explicit Service(const Configuration& configuration);

  const Configuration& configuration() const { return configuration_; }
  const std::filesystem::path& contact();

  // The options with which rank 0 of a new job connects.
  ConnectOptions job(const std::string& name, std::uint32_t size);

  // Connects a job of this process alone. Its calls throw Interrupted if a signal arrives while they wait.
  Connection connect_alone(const std::string& name);

  // Runs `work` in such a job.
  void run_alone(const std::function<void(Connection&)>& work);

  // Opens a file for reading, in such a job, for as long as `read` takes.
  void inspect(const std::filesystem::path& path, const std::function<void(const File&)>& read);

  // These options pass the user's settings to a server that was started with other settings.
  CreateOptions create_options(Format format) const;
  OpenOptions open_options() const;
  DecompositionOptions decomposition_options() const;

  // Throws if a sidecar has died.
  void check();

  // Ends a sidecar, and throws if it reports a failure.
  void finish();

 private:
  const Configuration& configuration_;
  std::optional<Sidecar> sidecar_;
};

}  // namespace millrace::launch
