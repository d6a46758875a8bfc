#include "launch/supervise/allocation.hpp"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <set>

#include "launch/supervise/sidecar.hpp"
#include "millrace/millrace.hpp"
#include "proto/base/errors.hpp"
#include "proto/net/interfaces.hpp"

namespace millrace::launch {
namespace {

using Words = std::vector<std::string>;

std::uint32_t count_nodes() {
  if (const char* count = std::getenv("SLURM_JOB_NUM_NODES")) {
    return proto::in_context("SLURM_JOB_NUM_NODES", [&] { return parse_count(count, 1, UINT32_MAX); });
  }
  if (const char* path = std::getenv("PBS_NODEFILE")) {
    std::ifstream file(path);
    const std::set<std::string> hosts{std::istream_iterator<std::string>(file), {}};
    if (hosts.empty()) {
      proto::fail(ErrorCode::not_found, "PBS_NODEFILE names '", path, "', which lists no host");
    }
    return static_cast<std::uint32_t>(hosts.size());
  }
  return 1;
}

// salloc may run its shell on the login node. Slurm sets SLURMD_NODENAME only on allocated nodes.
bool is_outside_allocation() {
  return std::getenv("SLURM_JOB_ID") != nullptr && std::getenv("SLURMD_NODENAME") == nullptr;
}

// The srun command for a job step on the model's nodes and cores, with its tasks placed round-robin.
Words srun_beside(const Words& model, std::uint32_t nodes) {
  Words words{model.front(),           "--overlap",          "--cpu-bind=none",
              "--distribution=cyclic", "--kill-on-bad-exit", proto::concat("--nodes=", nodes)};
  std::ranges::copy_if(model, std::back_inserter(words),
                       [](const std::string& word) { return word.starts_with("--mpi="); });
  return words;
}

// The placement is set by variables and not by flags, so that an MPI other than Open MPI ignores it.
Words mpiexec_by_node() {
  return {"env", "SLURM_OVERLAP=1", "OMPI_MCA_rmaps_base_mapping_policy=node",
          "PRTE_MCA_rmaps_default_mapping_policy=node:oversubscribe", built_in_mpiexec()};
}

}  // namespace

Configuration fit_to_allocation(Configuration configuration, const Words& model) {
  const auto choose = [&](std::string_view name, const std::string& text) {
    configuration.choose(name, text, "the allocation");
  };
  const std::uint32_t nodes = count_nodes();
  if (nodes > 1) {
    choose("aggregators", std::to_string(nodes));
  }
  if (nodes > 1 || is_outside_allocation()) {
    choose("interface", proto::fastest_interface());
    // Other nodes do not see this one's TMPDIR.
    choose("contact", std::filesystem::absolute(".millrace-contact-" + fresh_job_id()));
  }
  if (!configuration.launcher.empty()) {
    return configuration;
  }
  if (!model.empty() && std::filesystem::path(model.front()).filename() == "srun" &&
      std::getenv("SLURM_JOB_ID") != nullptr) {
    configuration.launcher = srun_beside(model, std::min(nodes, configuration.aggregators));
  } else if (nodes > 1) {
    configuration.launcher = mpiexec_by_node();
  }
  return configuration;
}

}  // namespace millrace::launch
