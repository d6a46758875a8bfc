#include "launch/supervise/sidecar.hpp"

#include "launch/supervise/interception.hpp"

#include <algorithm>

#include "launch/supervise/signals.hpp"
#include "proto/base/errors.hpp"
#include "server/admin.hpp"

namespace millrace::launch {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using proto::fail;

// These are variables and not flags, so that an MPI other than Open MPI ignores them.
Environment server_environment(const fs::path& scratch, std::uint32_t aggregators) {
  Environment environment = permissive_mpi_environment();
  environment.insert({
      // An aggregator has several threads, and shares its cores with the model.
      {"OMPI_MCA_hwloc_base_binding_policy", "none"},
      {"PRTE_MCA_hwloc_default_binding_policy", "none"},
      {"OMPI_MCA_mpi_yield_when_idle", "1"},
      // Two mpiruns that share a session directory can remove it under each other.
      {"OMPI_MCA_orte_tmpdir_base", scratch},
      {"PRTE_MCA_prte_tmpdir_base", scratch},
      // The server says for itself why it failed.
      {"OMPI_MCA_orte_execute_quiet", "1"},
  });
  if (aggregators == 1) {
    // One process needs no network, and the search for fast ones takes half of its start.
    environment.insert({"OMPI_MCA_pml", "ob1"});
  }
  if (const auto preloaded = environment.find("LD_PRELOAD"); preloaded != environment.end()) {
    preloaded->second =
        without_interception(preloaded->second);  // the server's own calls of PnetCDF are real ones
  }
  environment.erase("MILLRACE_CONFIG");        // the server gets these settings as flags
  environment.erase("MILLRACE_IDLE_TIMEOUT");  // a sidecar must last as long as its command
  return environment;
}

// A resubmitted job seldom gets the same node. A server there can be asked, unless it listens on loopback.
bool has_ended_elsewhere(const fs::path& contact, const proto::Address& holder,
                         std::chrono::milliseconds timeout) {
  if (holder.tcp.starts_with("tcp://127.") || !proto::read_contact(contact)) {
    return false;
  }
  try {
    server::request_status(contact, std::min<std::chrono::milliseconds>(timeout, 10s));
    return false;
  } catch (const Error& error) {
    return error.code() == ErrorCode::connection;
  }
}

// Removes the contact file of a server that has ended, and refuses to go on with any other.
void vacate(const fs::path& contact, std::chrono::milliseconds timeout) {
  const std::optional<proto::Address> holder = proto::contact_holder(contact);
  const bool is_elsewhere = holder && holder->machine != proto::this_machine();
  if (is_elsewhere && !has_ended_elsewhere(contact, *holder, timeout)) {
    fail(ErrorCode::exists, "the contact file '", contact.string(), "' exists, and its server, process ",
         holder->pid, " on ", holder->host, ", may still be running; if it has ended, remove the file");
  }
  if (holder && !is_elsewhere && !proto::has_ended(holder->machine, holder->pid)) {
    fail(ErrorCode::exists, "the contact file '", contact.string(),
         "' exists, and its server is still running, as process ", holder->pid,
         "; stop it, or choose another file");
  }
  std::error_code failure;
  fs::remove(contact, failure);
  if (failure) {
    fail(ErrorCode::denied, "cannot replace the contact file '", contact.string(), "': ", failure.message());
  }
}

}  // namespace

Environment permissive_mpi_environment() {
  Environment environment = current_environment();
  environment.insert({
      {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
      {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
      {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
      {"PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"},
  });
  return environment;
}

std::string built_in_mpiexec() {
  return MILLRACE_MPIEXEC;
}

Program launcher_program(const std::string& command, Scopes scopes, const Configuration& configuration,
                         const fs::path& scratch) {
  std::vector<std::string> arguments = configuration.launcher;
  if (arguments.empty()) {
    arguments.push_back(built_in_mpiexec());
  }
  arguments.insert(arguments.end(), {"-n", std::to_string(configuration.aggregators),
                                     fs::read_symlink("/proc/self/exe"), command});
  for (const Configuration::Given& given : configuration.given) {
    if ((given.setting->scopes & scopes) != 0) {
      arguments.push_back(given.setting->flag() + "=" + given.text);
    }
  }
  return {.arguments = arguments, .environment = server_environment(scratch, configuration.aggregators)};
}

Sidecar::Sidecar(const Configuration& configuration)
    : contact_(configuration.server.contact.empty() ? scratch_.path / "contact"
                                                    : fs::absolute(configuration.server.contact)),
      timeout_(configuration.server.timeout) {
  vacate(contact_, timeout_);
  Program server = launcher_program("serve", scope::server, configuration, scratch_.path);
  server.arguments.push_back("--contact=" + contact_.string());
  server.background = true;
  process_.emplace(server);
  wait_until_listening(std::max<std::chrono::milliseconds>(configuration.server.join_timeout, 1min));
  aggregators_ = proto::read_contact(contact_).value_or(proto::Contact{}).aggregators;
}

Sidecar::~Sidecar() {
  if (!asked_to_stop_ && !has_ended()) {
    try {
      drain(0ms);
    } catch (const std::exception&) {
      // The earlier failure, which left the server running, is the one to report.
    }
  }
  process_.reset();
  // A killed server leaves its contact file and sockets behind.
  if (!aggregators_.empty()) {
    proto::remove_contact(contact_, aggregators_.front());
  }
  std::error_code ignored;
  for (const proto::Address& aggregator : aggregators_) {
    if (aggregator.machine == proto::this_machine()) {
      const fs::path socket = aggregator.ipc.substr(aggregator.ipc.find("//") + 2);
      fs::remove(socket, ignored);
      fs::remove(socket.parent_path(), ignored);
    }
  }
}

void Sidecar::wait_until_listening(std::chrono::milliseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (!fs::exists(contact_)) {
    if (has_ended()) {
      fail(ErrorCode::connection, "the server ", process_->describe_exit(), " while starting");
    }
    if (std::chrono::steady_clock::now() > deadline) {
      fail(ErrorCode::connection, "the server did not write '", contact_.string(), "' within ",
           timeout.count() / 1000, " s");
    }
    pause_unless_interrupted(5ms);
  }
}

void Sidecar::drain(std::chrono::milliseconds grace) {
  asked_to_stop_ = true;
  try {
    if (aggregators_.empty() || proto::contact_holder(contact_) != aggregators_.front()) {
      fail(ErrorCode::connection, "the contact file '", contact_.string(),
           "' no longer names this command's server");
    }
    server::request_stop(contact_, grace, timeout_);
  } catch (const Error&) {
    // A server that is already ending does not answer. Wait for its exit status, which says more.
    for (int tries = 0; tries < 30 && !has_ended(); ++tries) {
      pause_unless_interrupted(100ms);
    }
    if (!has_ended()) {
      throw;
    }
  }
  while (!has_ended()) {  // bounded by the server's own storage-timeout
    pause_unless_interrupted(1s);
  }
}

void Sidecar::stop(std::chrono::milliseconds grace) {
  if (!has_ended()) {
    drain(grace);
  }
  if (process_->status() != 0) {
    fail(ErrorCode::storage, "the server ", process_->describe_exit(), ": not all output was stored");
  }
}

}  // namespace millrace::launch
