// millrace plan: estimates the loads and times of a run without running it.
#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

#include "launch/cli/text.hpp"
#include "launch/supervise/signals.hpp"
#include "launch/tools/plan/sizing.hpp"
#include "launch/tools/plan/stream_memory.hpp"
#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"
#include "proto/base/spelling.hpp"
#include "server/streams/stream_file.hpp"
#include "server/system/wording.hpp"

namespace millrace::launch {
namespace {

using proto::concat;
using proto::format_size;
using server::counted;

constexpr std::uint64_t connection_bytes = 40U << 10;  // ZeroMQ's buffers, at each end

struct PlanRequest {
  BenchRequest output{.frames = 1};
  Site site;
  std::filesystem::path weights;
  std::filesystem::path streams;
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

// Without a stream file, that of one stream of means of all the fields: a sum and a count of missing samples
// for each value. With one, each of its fields is as large as the largest variable, whose levels come first.
std::uint64_t accumulator_memory(const PlanRequest& request, const Workload& workload, const Sizing& sizing) {
  if (request.streams.empty()) {
    return sizing.inflow.most_rank_values * (sizeof(double) + sizeof(std::int32_t));
  }
  proto::Shape largest;
  double all = 0;
  for (std::uint32_t id = 0; id < workload.schema.variables().size(); ++id) {
    const proto::Shape shape = workload.schema.record_shape(proto::VariableId{id});
    largest = proto::element_count(shape) > proto::element_count(largest) ? shape : largest;
    all += static_cast<double>(proto::element_count(shape));
  }
  const double share = static_cast<double>(proto::element_count(largest)) / std::max(all, 1.0);
  return stream_memory(server::read_stream_file(request.streams),
                       std::llround(static_cast<double>(sizing.inflow.most_rank_values) * share),
                       largest.empty() ? 1 : largest.front());
}

void print_json(const PlanRequest& request, const Workload& workload, const Sizing& sizing) {
  const server::IncomingLoad& inflow = sizing.inflow;
  std::cout << nlohmann::ordered_json{{"clients", workload.choice.clients},
                                      {"bytes", total_bytes(workload.schema)},
                                      {"aggregators", sizing.aggregators},
                                      {"memory", sizing.settings.memory},
                                      {"staging", sizing.staging},
                                      {"rearranger", proto::name_of(rearranger_of(sizing))},
                                      {"stripe_size", sizing.settings.storage.stripe_size},
                                      {"stripe_count", sizing.settings.storage.stripe_count},
                                      {"store_s", sizing.store_seconds},
                                      {"limited_by", sizing.limit},
                                      {"blocked_s", sizing.blocked_seconds},
                                      {"aggregator_memory_bytes", aggregator_memory(sizing)},
                                      {"weights_bytes", sizing.weights},
                                      {"client_memory_bytes", client_memory(sizing)},
                                      {"accumulator_bytes", accumulator_memory(request, workload, sizing)},
                                      {"client_connections", inflow.most_rank_connections},
                                      {"connections", inflow.connections},
                                      {"received_bytes", inflow.received},
                                      {"written_bytes", sizing.written}}
            << '\n';
}

std::string load_range(const std::vector<std::uint64_t>& loads) {
  const auto [least, most] = std::ranges::minmax(loads);
  if (least == most) {
    return format_size(most);
  }
  return concat(format_size(least), " to ", format_size(most), ", up to ", std::fixed, std::setprecision(1),
                imbalance(loads) * 100, "% from the mean");
}

// Spells a size without rounding, so that the printed flags can be pasted into a command.
std::string size_flag(std::uint64_t bytes) {
  for (const auto& [shift, unit] : {std::pair{30, "GiB"}, {20, "MiB"}, {10, "KiB"}}) {
    if (bytes % (1U << shift) == 0) {
      return concat(bytes >> shift, unit);
    }
  }
  return concat(bytes);
}

// The flags for every setting that the estimates depend on.
std::string server_flags(const Configuration& configuration, const Sizing& sizing) {
  const server::Settings& settings = sizing.settings;
  return concat("--aggregators ", sizing.aggregators, " --memory ", size_flag(settings.memory),
                " --rearranger ", proto::name_of(rearranger_of(sizing)), " --stripe-size ",
                size_flag(settings.storage.stripe_size), " --stripe-count ", settings.storage.stripe_count,
                configuration.was_given("jobs") ? concat(" --jobs ", settings.most_jobs()) : "",
                configuration.was_given("staging") ? " --staging " + size_flag(sizing.staging) : "");
}

void print_advice(const Site& site, const Sizing& sizing) {
  constexpr std::uint64_t mebibyte = 1U << 20;
  if (sizing.store_seconds > site.interval.count()) {
    std::cout << "\nStoring takes longer than the interval, so the model runs at the pace of its output.\n";
  } else if (sizing.blocked_seconds > sizing.copy_seconds) {
    const std::uint64_t enough = proto::divide_up(sizing.inflow.most_rank_bytes, mebibyte) * mebibyte;
    std::cout << "\nIf the ranks can spare --staging " << size_flag(enough) << ", an output blocks for "
              << std::setprecision(3) << sizing.copy_seconds << " s.\n";
  }
}

void print_table(const PlanRequest& request, const Workload& workload, const Configuration& configuration,
                 const Sizing& sizing) {
  const Site& site = request.site;
  const std::uint64_t for_streams = accumulator_memory(request, workload, sizing);
  const server::IncomingLoad& inflow = sizing.inflow;
  const double interval = site.interval.count();
  std::cout << "For " << format_size(total_bytes(workload.schema)) << " in "
            << counted(workload.schema.variables().size(), "variable") << " from "
            << counted(workload.choice.clients, "rank") << ", after every " << interval
            << " s of computing:\n\n  " << server_flags(configuration, sizing) << "\n\n"
            << "An aggregator\n  receives     " << load_range(inflow.received) << "\n  writes       "
            << load_range(sizing.written) << "\n  connections  up to " << std::ranges::max(inflow.connections)
            << "\n  memory       up to " << format_size(aggregator_memory(sizing))
            << (sizing.weights > 0 ? ", with " + format_size(sizing.weights) + " of weights" : "")
            << "\nA rank\n  sends        up to " << format_size(inflow.most_rank_bytes)
            << "\n  connections  up to " << inflow.most_rank_connections << "\n  memory       up to "
            << format_size(client_memory(sizing)) << ", and " << format_size(for_streams)
            << (request.streams.empty() ? " more for each stream of means" : " more for the streams")
            << std::fixed << std::setprecision(3) << "\nAn output\n  is stored in " << sizing.store_seconds
            << " s, limited by " << sizing.limit << "\n  blocks for   " << sizing.blocked_seconds << " s, "
            << std::setprecision(2) << 100 * sizing.blocked_seconds / (sizing.blocked_seconds + interval)
            << "% of the run\n";
  print_advice(site, sizing);
}

int plan(const PlanRequest& request, const Configuration& configuration) {
  // Templates, maps and weights are read through a server with default settings, not with the planned ones.
  Configuration reader{.launcher = configuration.launcher};
  reader.server.contact = configuration.server.contact;
  Service service(reader);
  const Workload workload = make_workload(request.output, service);
  std::optional<RegriddedSchema> regridded;
  if (!request.weights.empty()) {
    std::vector<std::string> left_out;
    regridded = regrid_schema(workload.schema, {.input = request.output.like, .weights = request.weights},
                              service, left_out);
  }
  service.finish();
  release_signals();
  const Sizing sizing = size_run(workload, regridded, configuration, request.site);
  if (request.json) {
    print_json(request, workload, sizing);
  } else {
    print_table(request, workload, configuration, sizing);
  }
  return 0;
}

// A final 'b' is refused: parse_size() ignores case, but a network's 100Gb/s is an eighth of 100GB/s.
double parse_bandwidth(std::string_view text) {
  text = trimmed(text);
  std::string size(text.substr(0, text.size() - (text.ends_with("/s") ? 2 : 0)));
  if (size.ends_with('b') || size.ends_with("bps")) {
    proto::fail(ErrorCode::invalid, "'", text,
                "' may be bits or bytes; write it as in 100Gbit/s or 12.5GB/s");
  }
  const bool bits = size.ends_with("bit");
  if (bits) {
    size.resize(size.size() - 2);
  }
  const std::uint64_t bytes = proto::parse_size(size) / (bits ? 8 : 1);
  if (bytes < 1000) {
    proto::fail(ErrorCode::invalid, "'", text, "' is below 1kB/s; give the unit, as in 2GB/s");
  }
  return static_cast<double>(bytes);
}

std::vector<Option> plan_options(PlanRequest& r) {
  const auto rate = [](const std::string& name, const std::string& help, auto& field) {
    return value_option("--" + name + "-bandwidth", "RATE", help, field, parse_bandwidth);
  };
  std::vector<Option> options{
      clients_option(r.output.decomposition, proto::limits::ranks),
      value_option("--interval", "TIME", "Of computing between two outputs (60s)", r.site.interval,
                   parse_positive_duration),
      rate("storage", "What the whole file system takes, such as 100GB/s (no limit)", r.site.storage),
      rate("target", "What one storage target takes (500MB/s)", r.site.target),
      rate("aggregator", "What one aggregator writes (1GB/s)", r.site.aggregator),
      rate("network", "What one aggregator receives (5GB/s)", r.site.network),
      rate("copy", "What one rank copies in memory (4GB/s)", r.site.copy),
      value_option("--format", "cdf1|cdf2|cdf5|netcdf4|netcdf4-classic",
                   "The format to write (cdf5, or the template's)", r.output.encoding.format,
                   proto::parse_format),
      value_option("--regrid", "WEIGHTS", "The output is regridded with this weight file", r.weights,
                   parse_path),
      value_option("--streams", "FILE", "Count a rank's memory for this stream file", r.streams, parse_path),
      switch_option("--json", "Print one JSON object, with each aggregator's load", r.json)};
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
