#include "launch/supervise/service.hpp"

#include "launch/supervise/signals.hpp"
#include "proto/base/errors.hpp"
#include "proto/base/printable.hpp"

namespace millrace::launch {

using namespace std::chrono_literals;

Service::Service(const Configuration& configuration) : configuration_(configuration) {
  hold_signals();
  if (configuration.server.contact.empty()) {
    return;
  }
  for (const Configuration::Given& given : configuration.given) {
    const bool reaches_the_job =
        (given.setting->scopes & (scope::client | scope::per_job)) != 0 || given.setting->name == "contact";
    if (!reaches_the_job && given.source == given.setting->flag()) {
      proto::print_message(given.source + " has no effect on a server that is already running");
    }
  }
}

const std::filesystem::path& Service::contact() {
  if (!configuration_.server.contact.empty()) {
    return configuration_.server.contact;
  }
  if (!sidecar_) {
    sidecar_.emplace(configuration_);
  }
  return sidecar_->contact();
}

ConnectOptions Service::job(const std::string& name, std::uint32_t size) {
  return {.job = name + "-" + fresh_job_id(),
          .size = static_cast<int>(size),
          .contact = contact(),
          .staging = configuration_.staging,
          .transport = configuration_.transport,
          .timeout = configuration_.server.timeout,
          .save_decompositions = configuration_.save_decompositions};
}

Connection Service::connect_alone(const std::string& name) {
  ConnectOptions options = job(name, 1);
  options.while_waiting = [] { pause_unless_interrupted(0ms); };
  return connect(options);
}

void Service::inspect(const std::filesystem::path& path, const std::function<void(const File&)>& read) {
  run_alone([&](Connection& io) { read(io.open(path, open_options())); });
}

void Service::run_alone(const std::function<void(Connection&)>& work) {
  Connection io = connect_alone("inspect");
  std::exception_ptr failure;
  try {
    work(io);
  } catch (const Error&) {
    failure = std::current_exception();
  }
  io.finish();  // also after a failure, so that the server does not take this job for crashed
  if (failure) {
    std::rethrow_exception(failure);
  }
}

CreateOptions Service::create_options(Format format) const {
  const server::StorageSettings& storage = configuration_.server.storage;
  return {.format = format,
          .stripe_size = storage.stripe_size,
          .stripe_count = storage.stripe_count,
          .hints = storage.hints};
}

OpenOptions Service::open_options() const {
  const server::StorageSettings& storage = configuration_.server.storage;
  return {.stripe_size = storage.stripe_size, .hints = storage.hints, .read_ahead = true};
}

DecompositionOptions Service::decomposition_options() const {
  return {.rearranger = configuration_.server.rearranger};
}

void Service::check() {
  if (sidecar_ && sidecar_->has_ended()) {
    sidecar_->stop(0ms);
    proto::fail(ErrorCode::connection, "the server was stopped");
  }
}

void Service::finish() {
  if (sidecar_) {
    sidecar_->stop(2s);
  }
}

}  // namespace millrace::launch
