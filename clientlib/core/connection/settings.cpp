#include "clientlib/core/connection/settings.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <fstream>

#include "proto/base/errors.hpp"
#include "proto/base/hashing.hpp"
#include "proto/base/limits.hpp"
#include "proto/base/spelling.hpp"
#include "proto/net/contact.hpp"

namespace millrace {
namespace {

using proto::fail;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

template <class T, class Parse>
T setting(const std::optional<T>& given, const char* name, Parse parse, T standard) {
  const std::string text = variable(name);
  try {
    return given ? *given : text.empty() ? standard : parse(text);
  } catch (const Error& error) {
    throw proto::within(name, error);
  }
}

int number_in(const char* name) {
  const std::string text = variable(name);
  int number = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (failure != std::errc() || end != text.data() + text.size()) {
    fail(ErrorCode::invalid, name, " is '", text, "', which is not a whole number");
  }
  return number;
}

struct Launcher {
  const char* rank;
  const char* size;
  std::array<const char*, 6> identity;  // together they tell one launch from another
};

// mpirun comes before Slurm, whose variables it inherits from the batch script. Under Cray's PMI, PMI_JOBID
// is the same for every launch of a batch job.
constexpr auto launchers = std::to_array<Launcher>({
    {.rank = "OMPI_COMM_WORLD_RANK",
     .size = "OMPI_COMM_WORLD_SIZE",
     .identity = {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports", "SLURM_JOB_ID", "PBS_JOBID", "",
                  ""}},
    {.rank = "PMI_RANK",
     .size = "PMI_SIZE",
     .identity = {"PMI_JOBID", "PMI_KVSNAME", "PALS_APID", "SLURM_JOB_ID", "SLURM_STEP_ID", "PBS_JOBID"}},
    {.rank = "PALS_RANKID",
     .size = "PMI_SIZE",
     .identity = {"PALS_APID", "SLURM_JOB_ID", "PBS_JOBID", "", "", ""}},
    {.rank = "PMIX_RANK",
     .size = "PMI_SIZE",
     .identity = {"PMIX_NAMESPACE", "SLURM_JOB_ID", "PBS_JOBID", "", "", ""}},
    {.rank = "SLURM_PROCID",
     .size = "SLURM_STEP_NUM_TASKS",
     .identity = {"SLURM_JOB_ID", "SLURM_STEP_ID", "", "", "", ""}},
});

// Throws if a launcher has given this process a rank but no size. `rank` is Slurm's rank, if Slurm gives both
// a rank and a size: where the two ranks differ, Slurm's size belongs to an outer launch. Slurm's rank alone
// is no error, because a batch script has one.
void refuse_rank_without_size(std::optional<int> rank) {
  for (const Launcher& launcher : std::span(launchers).first(launchers.size() - 1)) {
    // Open MPI 4 gives a PMIx rank to a program that starts MPI without a launcher.
    const bool is_own =
        std::string_view(launcher.rank) == "PMIX_RANK" && variable("OMPI_MCA_ess") == "singleton";
    if (!is_own && !variable(launcher.rank).empty() && number_in(launcher.rank) != rank) {
      fail(
          ErrorCode::invalid, launcher.rank, " makes this process rank ", number_in(launcher.rank),
          " of a launch, but no variable gives that launch's size; connect with an MPI communicator, or set ",
          launcher.size, ". For a job of this process alone, give connect rank 0 and size 1");
    }
  }
}

// MPICH's mpiexec gives a launch no name. Each rank has a socket to the launch's proxy process on its node.
std::optional<pid_t> proxy_on_this_node() {
  ucred proxy{};
  socklen_t size = sizeof proxy;
  const bool has_proxy = !variable("PMI_FD").empty() &&
                         getsockopt(number_in("PMI_FD"), SOL_SOCKET, SO_PEERCRED, &proxy, &size) == 0;
  return has_proxy ? std::optional(proxy.pid) : std::nullopt;
}

// If all ranks are on this node, the proxy's id identifies the launch.
std::string proxy_of_this_launch() {
  const std::optional<pid_t> proxy =
      variable("MPI_LOCALNRANKS") == variable("PMI_SIZE") ? proxy_on_this_node() : std::nullopt;
  return proxy ? proto::concat("-", variable("PMI_HOSTNAME"), "-", *proxy) : "";
}

// Where the proxies of all nodes reach their mpiexec. Empty under any other launcher.
std::string address_of_mpiexec() {
  std::ifstream arguments(proto::concat("/proc/", proxy_on_this_node().value_or(0), "/cmdline"));
  std::string previous;
  for (std::string argument; std::getline(arguments, argument, '\0'); previous = argument) {
    if (previous == "--control-port") {
      return argument;
    }
  }
  return "";
}

std::string identity_of(const Launcher& launcher) {
  std::string identity;
  for (const char* name : launcher.identity) {
    const std::string value = variable(name);
    identity += value.empty() || identity.empty() ? value : "-" + value;
  }
  return identity;
}

// Empty if nothing tells this launch from an earlier one. A launch of one process may be a shell, which
// starts one model after another.
std::string name_of_this_launch() {
  const auto launcher =
      std::ranges::find_if(launchers, [](const Launcher& each) { return !variable(each.rank).empty(); });
  if (launcher == launchers.end() || variable(launcher->size) == "1") {
    return "";
  }
  if (std::string name = address_of_mpiexec() + variable("I_MPI_HYDRA_UUID"); !name.empty()) {
    return name;
  }
  const auto names_one_launch = [](std::string_view name) {
    return !name.ends_with("_JOBID") && !name.ends_with("_JOB_ID") && !variable(name.data()).empty();
  };
  return std::ranges::any_of(launcher->identity, names_one_launch) ? identity_of(*launcher) : "";
}

}  // namespace

const client::Model& client::this_model() {
  static const Model model = [] {
    const std::string launch = name_of_this_launch();
    return Model{.id = proto::ModelId{proto::hash_of_bytes(launch.empty() ? fresh_job_id() : launch)},
                 .is_whole_launch = !launch.empty()};
  }();
  return model;
}

client::Place client::place_in_launch() {
  for (const Launcher& launcher : launchers) {
    if (!variable(launcher.rank).empty() && !variable(launcher.size).empty()) {
      return {.rank = static_cast<std::uint32_t>(number_in(launcher.rank)),
              .size = static_cast<std::uint32_t>(number_in(launcher.size))};
    }
  }
  return {};
}

proto::Closing client::closing_from_environment() {
  return setting<proto::Closing>({}, "MILLRACE_CLOSE", proto::parse_closing, proto::Closing::background);
}

ConnectOptions from_launcher(ConnectOptions options) {
  if (options.job.empty()) {
    options.job = variable("MILLRACE_JOB");
  }
  for (const Launcher& launcher : launchers) {
    if (variable(launcher.rank).empty() || variable(launcher.size).empty()) {
      continue;
    }
    options.rank = number_in(launcher.rank);
    options.size = number_in(launcher.size);
    if (&launcher == &launchers.back()) {
      refuse_rank_without_size(options.rank);
    }
    const std::string identity = identity_of(launcher);
    options.job += (options.job.empty() || identity.empty() ? "" : "-") + identity;
    options.job = (options.job.empty() ? "launch" : options.job) + proxy_of_this_launch();
    // A fast rank may make its second connection before a slow one has made its first.
    static std::atomic<int> jobs_named = 0;
    const int number = ++jobs_named;
    if (number > 1) {
      options.job += proto::concat("-", number);
    }
    return options;
  }
  refuse_rank_without_size(std::nullopt);
  options.job += (options.job.empty() ? "" : "-") + fresh_job_id();
  return options;
}

std::string fresh_job_id() {
  return proto::random_token().substr(0, 12);
}

client::Settings client::settings_from(const ConnectOptions& options) {
  using namespace std::chrono_literals;
  if (options.size < 1 || options.rank < 0 || options.rank >= options.size ||
      options.size > static_cast<int>(proto::limits::ranks)) {
    fail(ErrorCode::invalid, "there is no rank ", options.rank, " in a job of ", options.size,
         "; ranks count from 0, and a job has 1 to ", proto::limits::ranks);
  }
  const auto or_variable = [](const std::string& given, const char* name) {
    return given.empty() ? variable(name) : given;
  };
  Settings settings{
      .job = or_variable(options.job, "MILLRACE_JOB"),
      .rank = static_cast<std::uint32_t>(options.rank),
      .size = static_cast<std::uint32_t>(options.size),
      .contact = or_variable(options.contact, "MILLRACE_CONTACT"),
      .staging = setting<std::uint64_t>(options.staging, "MILLRACE_STAGING", proto::parse_size, 64U << 20),
      .transport =
          setting(options.transport, "MILLRACE_TRANSPORT", proto::parse_transport, Transport::automatic),
      .timeout =
          setting<std::chrono::milliseconds>(options.timeout, "MILLRACE_TIMEOUT", proto::parse_duration, 60s),
      .save_decompositions = or_variable(options.save_decompositions, "MILLRACE_SAVE_DECOMPOSITIONS"),
      .while_waiting = options.while_waiting};
  if (settings.job.empty() && settings.size == 1) {
    settings.job = fresh_job_id();
  }
  if (settings.job.empty() || settings.job.size() > proto::limits::name_bytes) {
    fail(ErrorCode::invalid, "a job of several ranks needs a name of 1 to ", proto::limits::name_bytes,
         " bytes, the same on each");
  }
  if (settings.contact.empty()) {
    fail(ErrorCode::connection,
         "no Millrace server is named: start the program with `millrace run -- COMMAND`, or set "
         "MILLRACE_CONTACT to the contact file of a `millrace serve`");
  }
  if (settings.staging < proto::limits::least_staging) {
    fail(ErrorCode::invalid, "a staging budget of ", settings.staging, " bytes is below the least, ",
         proto::format_size(proto::limits::least_staging));
  }
  if (settings.timeout <= 0ms) {
    fail(ErrorCode::invalid, "the timeout must be longer than 0");
  }
  return settings;
}

}  // namespace millrace
