#include "server/serve.hpp"

#include <malloc.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"
#include "proto/base/spelling.hpp"
#include "proto/net/interfaces.hpp"
#include "proto/net/secret.hpp"
#include "server/network_loop.hpp"
#include "server/steps/executors.hpp"
#include "server/storage/backend/mpi_io.hpp"
#include "server/system/descriptor.hpp"
#include "server/system/log.hpp"
#include "server/system/mpi_start.hpp"
#include "server/telemetry/run_report.hpp"

namespace millrace::server {
namespace {

using namespace proto;

// Shared with the signal handler.
std::atomic<bool> stop_requested = false;
std::atomic<const WakeupEvent*> signal_wakeup = nullptr;

void request_stop_by_signal(int) {
  const int saved = errno;
  stop_requested = true;
  if (const WakeupEvent* wakeup = signal_wakeup) {
    wakeup->notify();
  }
  errno = saved;
}

void prepare_process(const Settings& settings) {
  allow_all_descriptors();  // each rank takes one, and ZeroMQ aborts when they run out
#ifdef M_MMAP_THRESHOLD
  // ZeroMQ allocates each frame anew; without this, each would be fresh pages.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD,
          static_cast<int>(std::clamp<std::uint64_t>(settings.memory / 4, 16U << 20, 1U << 30)));
#endif
}

void handle_signals() {
  struct sigaction action {};
  action.sa_flags = SA_RESTART;
  action.sa_handler = request_stop_by_signal;
  sigaction(SIGTERM, &action, nullptr);
  sigaction(SIGINT, &action, nullptr);
  action.sa_handler = SIG_IGN;  // these two become errors of the calls that cause them
  sigaction(SIGXFSZ, &action, nullptr);
  sigaction(SIGPIPE, &action, nullptr);
}

void check_settings(const Settings& settings) {
  if (settings.memory < limits::least_memory || settings.most_jobs() == 0) {
    fail(ErrorCode::invalid, "a server needs at least ", format_size(limits::least_memory),
         " of memory and one job");
  }
  if (!settings.root.empty() && !std::filesystem::is_directory(settings.root)) {
    fail(ErrorCode::not_found, "the root '", settings.root.string(), "' is not a directory");
  }
}

// Returns, on aggregator 0, each aggregator's text.
std::vector<std::string> gather_on_first(const AggregatorGroup& group, const std::string& own) {
  std::vector<std::string> outgoing(group.size());
  outgoing[0] = own;
  return group.all_to_all(outgoing);
}

// MPI may cross any network in the clear, so aggregator 0 encrypts the secret for each of the others.
std::string share_new_secret(const AggregatorGroup& group) {
  const KeyPair own = KeyPair::random();
  const std::vector<std::string> public_keys = gather_on_first(group, own.public_key);
  std::vector<std::string> sealed(group.size());
  group.on_first([&] {
    const std::string secret = new_secret();
    std::ranges::transform(public_keys, sealed.begin(),
                           [&](const std::string& key) { return seal(secret, key); });
  });
  const std::string mine = group.all_to_all(sealed).front();
  std::string secret;
  group.together([&] { secret = unseal(mine, own); });
  return secret;
}

// One interface may be of different kinds on different nodes. Then all aggregators encrypt.
bool agree_on_encryption(const AggregatorGroup& group, const Settings& settings) {
  return group.any(settings.encrypt.value_or(!is_loopback_or_fabric(settings.interface)));
}

std::vector<Address> gather_addresses(const AggregatorGroup& group, const Address& own) {
  const std::vector<std::string> texts = gather_on_first(group, to_json(Contact{.aggregators = {own}}));
  Contact all;
  for (std::uint32_t peer = 0; peer < group.size() && group.rank() == 0; ++peer) {
    all.aggregators.push_back(contact_from_json(texts[peer]).aggregators.at(0));
  }
  std::string text = to_json(all);
  group.broadcast(text);
  return contact_from_json(text).aggregators;
}

bool spans_machines(const Contact& contact) {
  const Address& first = contact.aggregators.front();
  const auto other =
      std::ranges::find_if(contact.aggregators, [&](const Address& each) { return each.host != first.host; });
  if (other != contact.aggregators.end() && first.tcp.starts_with("tcp://127.")) {
    fail(ErrorCode::invalid, "the aggregators run on ", first.host, " and ", other->host,
         " but listen on loopback; name the network between them with --interface");
  }
  return other != contact.aggregators.end();
}

void publish(const Contact& contact, const std::filesystem::path& path) {
  // contact_holder() throws if the file is not a contact file, so such a file is never replaced.
  const std::optional<Address> holder = contact_holder(path);
  if (holder && is_near(*holder) && !has_ended(holder->machine, holder->pid)) {
    fail(ErrorCode::exists, "'", path.string(), "' belongs to a server that is still running, as process ",
         holder->pid);
  }
  write_contact(path, contact);
}

// One aggregator process: it owns the sockets, the network thread and the step executor.
class Server {
 public:
  Server(const AggregatorGroup& group, const Settings& settings, ForkServer* inspector)
      : group_(group), settings_(settings) {
    contact_.secret = share_new_secret(group);
    contact_.encrypted = agree_on_encryption(group, settings);
    contact_.timeout = settings.timeout;
    group.together([&] {
      check_settings(settings);
      arena_.emplace(MemoryPlan(settings.memory).input, Arena::Sharing::none);
      // Touch the pages that the steps of reads will use.
      arena_->warm({.begin = 0, .end = std::min<std::uint64_t>(arena_->capacity() / 8, 8U << 20)});
      listener_.emplace(context_, Listener::Options{.interface = settings.interface,
                                                    .secret = contact_.secret,
                                                    .encrypt = contact_.encrypted,
                                                    .aggregator = group.rank()});
    });
    address_ = listener_->address();
    address_.counts_descriptor = close_counts_.descriptor();
    contact_.aggregators = gather_addresses(group, address_);
    run_report_.emplace(group, settings);
    group.together([&] {
      executors_.emplace(group, settings, spans_machines(contact_), run_report_->timeline(), inspector);
    });
    group.on_first([&] { publish(contact_, settings.contact); });
  }

  int run() {
    signal_wakeup = &steps_.wakeup();
    std::thread network([this] { exit_on_error([this] { serve_network(); }); });
    exit_on_error([this] {
      while (std::optional<StepInput> input = steps_.pop()) {
        StepResult result = executors_->run(std::move(*input));
        steps_.finish(std::move(result), executors_->status());
      }
    });
    network.join();
    signal_wakeup = nullptr;
    last_status_.files = executors_->closed_files();
    exit_on_error([this] { run_report_->render(last_status_); });
    if (executors_->cannot_shut_down()) {
      exit_at_once();
    }
    remove_contact_and_socket();
    return last_status_.failures + last_status_.local.failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
  }

 private:
  void serve_network() {
    NetworkLoop loop({.settings = settings_,
                      .contact = contact_,
                      .index = group_.rank(),
                      .context = context_,
                      .listener = *listener_,
                      .arena = *arena_,
                      .close_counts = close_counts_.counts(),
                      .steps = steps_,
                      .stop_requested = stop_requested});
    loop.run();
    close_counts_.counts().ended = true;
    ++close_counts_.counts().all;
    last_status_ = loop.status();
    steps_.close();
  }

  template <class Body>
  void exit_on_error(Body body) {
    try {
      body();
    } catch (const std::exception& error) {
      log_error(reason_of(error));
      exit_at_once();
    }
  }

  void remove_contact_and_socket() {
    if (group_.rank() == 0) {
      remove_contact(settings_.contact, address_);
    }
    listener_->remove_directory();
  }

  // Exits with no clean-up by the libraries, for when a collective may hang or a library would crash.
  [[noreturn]] void exit_at_once() {
    remove_contact_and_socket();
    std::_Exit(EXIT_FAILURE);
  }

  const AggregatorGroup& group_;
  const Settings& settings_;
  std::optional<Arena> arena_;  // before the context, which may hold its buffers to the end
  zmq::context_t context_;
  std::optional<Listener> listener_;
  SharedCloseCounts close_counts_;
  Address address_;
  Contact contact_;
  StepQueue steps_;
  std::optional<RunReport> run_report_;
  std::optional<Executors> executors_;
  AggregatorStatus last_status_;
};

}  // namespace

int serve(const Settings& settings) {
  start_logging();
  prepare_process(settings);
  configure_mpi_io();
  const std::unique_ptr<ForkServer> inspector = start_inspector();
  const bool has_threads = start_mpi();
  handle_signals();
  const AggregatorGroup group(MPI_COMM_WORLD);
  int status = EXIT_FAILURE;
  try {
    group.together([&] {
      if (!has_threads) {
        fail(ErrorCode::unsupported,
             "this MPI does not grant MPI_THREAD_FUNNELED, which an aggregator's threads need");
      }
    });
    status = Server(group, settings, inspector.get()).run();
  } catch (const Error& error) {
    if (group.rank() == 0) {
      log_error(error.what());
    }
  }
  MPI_Finalize();
  return status;
}

}  // namespace millrace::server
