// millrace bench: how fast a workload reaches storage, and what it costs the ranks.
#include <algorithm>

#include "launch/bench/raw.hpp"
#include "launch/bench/report.hpp"
#include "launch/bench/values.hpp"
#include "launch/leftovers.hpp"
#include "launch/progress.hpp"
#include "proto/errors.hpp"
#include "proto/limits.hpp"
#include "proto/spelling.hpp"
#include "server/admin.hpp"

namespace millrace::launch {
namespace {

namespace fs = std::filesystem;

Measurements measure(const Workload& workload, Service& service, const Leftovers& leftovers) {
  const BenchRequest& request = workload.request;
  const ConnectOptions job = service.job("bench", workload.choice.clients);
  const SharedArray<RankResult> results(workload.choice.clients);
  Crew crew(workload.choice.clients, request.processes);
  ProgressBar bar(request.read ? "write, read, check" : "write", workload.blueprint.bytes());
  crew.run(
      [&](std::uint32_t rank) {
        ConnectOptions options = job;
        options.rank = static_cast<int>(rank);
        results[rank] = run_bench_rank(workload, service, options, crew, leftovers);
      },
      [&] {
        service.check();
        if (!request.json) {
          bar.show(crew.progress() / passes(request));
        }
      });
  if (!request.json) {
    bar.finish();
  }
  return {.ranks = {results.begin(), results.end()},
          .aggregators = server::request_status(service.contact(), service.configuration().server.timeout),
          .processes = crew.processes(),
          .file_bytes = fs::file_size(request.output)};
}

int bench(const BenchRequest& request, const Configuration& configuration) {
  const Leftovers leftovers(request.output);
  Service service(configuration);
  const Workload workload = make_workload(request, service);
  check_values_fit(workload);

  Measurements measurements = measure(workload, service, leftovers);
  if (!request.keep) {
    fs::remove(request.output);
  }
  service.finish();
  measurements.raw_seconds =
      time_raw_write(fs::absolute(request.output).parent_path(), workload.blueprint.bytes(),
                     static_cast<std::uint32_t>(measurements.aggregators.size()));
  report(workload, configuration, measurements);
  return 0;
}

Field parse_field(const std::string& text) {
  if (text != "ramp" && text != "smooth") {
    proto::fail(ErrorCode::invalid, "'", text, "' is not a field; choose from ramp, smooth");
  }
  return text == "ramp" ? Field::ramp : Field::smooth;
}

std::vector<Option> bench_options(BenchRequest& r) {
  using Text = const std::string&;
  std::vector<Option> options{
      {"--output", "PATH", "The file to write (millrace-bench.nc)",
       [&r](Text text) { r.output = parse_path(text); }},
      clients_option(r.decomposition),
      {"--processes", "N", "Processes that the ranks are threads of (one for each, up to 64)",
       [&r](Text text) { r.processes = parse_count(text, 1, 4096); }},
      {"--frames", "N", "Records (10)",
       [&r](Text text) { r.frames = parse_count(text, 1, proto::limits::records); }},
      {"--field", "ramp|smooth", "Counting numbers, or a smooth field with noise (ramp)",
       [&r](Text text) { r.field = parse_field(text); }},
      {"--compute-ms", "N", "Milliseconds that the ranks sleep before each record (0)",
       [&r](Text text) { r.compute = std::chrono::milliseconds(parse_count(text, 0, 86'400'000)); }},
      {"--read", "", "Then read the file back, and check every value", [&r](Text) { r.read = true; }},
      {"--keep", "", "Leave the file in place", [&r](Text) { r.keep = true; }},
      {"--json", "", "Print one JSON object, and no table or progress bar", [&r](Text) { r.json = true; }}};
  const std::vector<Option> shared = variable_options(r);
  options.insert(options.begin() + 3, shared.begin(), shared.end());
  std::ranges::move(encoding_options(r.encoding), std::back_inserter(options));
  return options;
}

}  // namespace

Command bench_command() {
  const auto request = std::make_shared<BenchRequest>();
  return {.name = "bench",
          .help = "Measure writing and reading, through a server of its own or the one at --contact",
          .scopes = scope::with_own_ranks,
          .options = bench_options(*request),
          .execute = [request](const Invocation& invocation) {
            return bench(*request, invocation.configuration);
          }};
}

}  // namespace millrace::launch
