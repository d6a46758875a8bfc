// millrace plan: sizes a run on paper.
#include <algorithm>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

#include "launch/plan/sizing.hpp"
#include "launch/signals.hpp"
#include "launch/text.hpp"
#include "proto/errors.hpp"
#include "proto/limits.hpp"
#include "proto/spelling.hpp"

namespace millrace::launch {
namespace {

using proto::concat;
using proto::format_size;

constexpr std::uint64_t connection_bytes = 40U << 10;  // ZeroMQ's buffers, at each end

struct PlanRequest {
  BenchRequest output{.frames = 1};
  Site site;
  bool json = false;
};

Rearranger rearranger_of(const Sizing& sizing) {
  const auto subsets = std::ranges::count(sizing.inflow.subset, true);
  if (subsets == 0) {
    return Rearranger::box;
  }
  return subsets == std::ssize(sizing.inflow.subset) ? Rearranger::subset : sizing.settings.rearranger;
}

std::uint64_t aggregator_memory(const Sizing& sizing) {
  return sizing.settings.memory + std::ranges::max(sizing.inflow.connections) * connection_bytes;
}

std::uint64_t client_memory(const Sizing& sizing) {
  return std::min(sizing.staging, sizing.inflow.most_rank_bytes) +
         sizing.inflow.most_rank_connections * connection_bytes;
}

void print_json(const Workload& workload, const Sizing& sizing) {
  const server::Inflow& inflow = sizing.inflow;
  std::cout << nlohmann::ordered_json{{"clients", workload.choice.clients},
                                      {"bytes", workload.blueprint.bytes()},
                                      {"aggregators", sizing.aggregators},
                                      {"memory", sizing.settings.memory},
                                      {"staging", sizing.staging},
                                      {"rearranger", proto::name_of(rearranger_of(sizing))},
                                      {"stripe_size", sizing.settings.storage.stripe_size},
                                      {"stripe_count", sizing.settings.storage.stripe_count},
                                      {"store_s", sizing.store_seconds},
                                      {"blocked_s", sizing.blocked_seconds},
                                      {"aggregator_memory_bytes", aggregator_memory(sizing)},
                                      {"client_memory_bytes", client_memory(sizing)},
                                      {"client_connections", inflow.most_rank_connections},
                                      {"connections", inflow.connections},
                                      {"received_bytes", inflow.received},
                                      {"written_bytes", sizing.written}}
            << '\n';
}

std::string load_range(const std::vector<std::uint64_t>& loads) {
  const auto [least, most] = std::ranges::minmax(loads);
  return concat(format_size(least), " to ", format_size(most), ", within ", std::fixed, std::setprecision(1),
                imbalance(loads) * 100, "% of even");
}

// Exactly, so that the line can be pasted.
std::string size_flag(std::uint64_t bytes) {
  for (const auto& [shift, unit] : {std::pair{30, "GiB"}, {20, "MiB"}, {10, "KiB"}}) {
    if (bytes % (1U << shift) == 0) {
      return concat(bytes >> shift, unit);
    }
  }
  return concat(bytes);
}

void print_table(const Workload& workload, const Site& site, const Sizing& sizing) {
  const server::Inflow& inflow = sizing.inflow;
  const server::StorageSettings& storage = sizing.settings.storage;
  const double interval = site.interval.count();
  std::cout << workload.choice.clients << " ranks write " << format_size(workload.blueprint.bytes()) << " in "
            << workload.blueprint.variables.size() << " variables after every " << interval
            << " s of computing.\n\n"
            << "  --aggregators " << sizing.aggregators << " --memory " << size_flag(sizing.settings.memory)
            << " --rearranger " << proto::name_of(rearranger_of(sizing)) << " --stripe-size "
            << size_flag(storage.stripe_size) << " --stripe-count " << storage.stripe_count << "\n\n"
            << "An aggregator\n  receives     " << load_range(inflow.received) << "\n  writes       "
            << load_range(sizing.written) << "\n  connections  up to " << std::ranges::max(inflow.connections)
            << "\n  memory       up to " << format_size(aggregator_memory(sizing))
            << "\nA rank\n  sends        up to " << format_size(inflow.most_rank_bytes)
            << "\n  connections  up to " << inflow.most_rank_connections << "\n  memory       up to "
            << format_size(client_memory(sizing)) << std::fixed << std::setprecision(3)
            << "\nAn output\n  is stored in " << sizing.store_seconds << " s"
            << "\n  blocks for   " << sizing.blocked_seconds << " s, " << std::setprecision(2)
            << 100 * sizing.blocked_seconds / (sizing.blocked_seconds + interval) << "% of the run\n";
  if (sizing.store_seconds > interval) {
    std::cout << "\nStoring takes longer than the interval, so the model runs at the pace of its output.\n";
  }
}

// The server that reads a template or a map has nothing to do with the one that is planned.
Workload read_workload(const BenchRequest& request, const Configuration& planned) {
  Configuration reader{.launcher = planned.launcher};
  reader.server.contact = planned.server.contact;
  Service service(reader);
  Workload workload = make_workload(request, service);
  service.finish();
  return workload;
}

int plan(const PlanRequest& request, const Configuration& configuration) {
  const Workload workload = read_workload(request.output, configuration);
  release_signals();
  const Sizing sizing = size_run(workload, configuration, request.site);
  if (request.json) {
    print_json(workload, sizing);
  } else {
    print_table(workload, request.site, sizing);
  }
  return 0;
}

double parse_bandwidth(std::string_view text) {
  text = trimmed(text);
  const std::uint64_t bytes = proto::parse_size(text.substr(0, text.size() - (text.ends_with("/s") ? 2 : 0)));
  if (bytes < 1000) {
    proto::fail(ErrorCode::invalid, "'", text, "' is below 1kB/s; give the unit, as in 2GB/s");
  }
  return static_cast<double>(bytes);
}

std::vector<Option> plan_options(PlanRequest& r) {
  using Text = const std::string&;
  const auto rate = [](const std::string& name, const std::string& help, auto& field) {
    return Option{"--" + name + "-bandwidth", "RATE", help,
                  [&field](Text text) { field = parse_bandwidth(text); }};
  };
  std::vector<Option> options{
      clients_option(r.output.decomposition, proto::limits::ranks),
      {"--interval", "TIME", "Of computing between two outputs (60s)",
       [&r](Text text) { r.site.interval = parse_positive_duration(text); }},
      rate("storage", "What the whole file system takes, such as 100GB/s (no limit)", r.site.storage),
      rate("target", "What one storage target takes (500MB/s)", r.site.target),
      rate("aggregator", "What one aggregator writes (1GB/s)", r.site.aggregator),
      rate("network", "What one aggregator receives (5GB/s)", r.site.network),
      rate("copy", "What one rank copies in memory (4GB/s)", r.site.copy),
      {"--format", "cdf1|cdf2|cdf5|netcdf4", "The format to write (cdf5, or the template's)",
       [&r](Text text) { r.output.encoding.format = proto::parse_format(text); }},
      {"--json", "", "Print one JSON object, with each aggregator's load", [&r](Text) { r.json = true; }}};
  const std::vector<Option> shared = variable_options(r.output);
  options.insert(options.begin() + 1, shared.begin(), shared.end());
  return options;
}

}  // namespace

Command plan_command() {
  const auto request = std::make_shared<PlanRequest>();
  request->output.output.clear();
  return {.name = "plan",
          .help = "Work out the loads of a run, and recommend a server for it",
          .scopes = scope::planned,
          .options = plan_options(*request),
          .execute = [request](const Invocation& invocation) {
            return plan(*request, invocation.configuration);
          }};
}

}  // namespace millrace::launch
