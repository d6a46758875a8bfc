// millrace bench: how fast a workload reaches storage, and what it costs the ranks.
#include <algorithm>

#include "launch/cli/progress.hpp"
#include "launch/tools/bench/own_file.hpp"
#include "launch/tools/bench/raw.hpp"
#include "launch/tools/bench/report.hpp"
#include "launch/tools/bench/values.hpp"
#include "launch/tools/ranks/partial_file_remover.hpp"
#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"
#include "server/admin.hpp"

namespace millrace::launch {
namespace {

namespace fs = std::filesystem;

Measurements measure(const Workload& workload, Service& service, const PartialFileRemover& remover) {
  const BenchRequest& request = workload.request;
  const ConnectOptions job = service.job("bench", workload.choice.clients);
  const SharedArray<RankResult> results(workload.choice.clients);
  ThreadedRanks threaded_ranks(workload.choice.clients, request.processes);
  ProgressBar bar(request.read ? "write, read, check" : "write", total_bytes(workload.schema));
  threaded_ranks.run(
      [&](std::uint32_t rank) {
        ConnectOptions options = job;
        options.rank = static_cast<int>(rank);
        results[rank] = run_bench_rank(workload, service, options, threaded_ranks, remover);
      },
      [&] {
        service.check();
        if (!request.json) {
          bar.show(threaded_ranks.progress() / passes(request));
        }
      });
  if (!request.json) {
    bar.finish();
  }
  return {.ranks = {results.begin(), results.end()},
          .aggregators = server::request_status(service.contact(), service.configuration().server.timeout),
          .processes = threaded_ranks.processes(),
          .file_bytes = fs::file_size(request.output)};
}

int bench(const BenchRequest& request, const Configuration& configuration) {
  const PartialFileRemover remover(request.output);
  Service service(configuration);
  Workload workload = make_workload(request, service);
  check_values_fit(workload);
  const fs::path output = followed(request.output);
  workload.replaces_output = identity_of(output).has_value();
  check_only_benchmarks_replaced(output, service);
  mark_as_benchmark(workload.schema, output);

  Measurements measurements = measure(workload, service, remover);
  if (!request.keep && identity_of(output) == measurements.ranks.front().written) {
    fs::remove(output);
  }
  service.finish();
  measurements.raw_seconds = time_raw_write(output.parent_path(), total_bytes(workload.schema),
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
  const auto parse_pause = [](const std::string& text) {
    return std::chrono::milliseconds(parse_count(text, 0, 86'400'000));
  };
  std::vector<Option> options{
      value_option("--output", "PATH", "The file to write (millrace-bench.nc)", r.output, parse_path),
      clients_option(r.decomposition),
      value_option("--processes", "N", "Processes that the ranks are threads of (one for each, up to 64)",
                   r.processes, count_within(1, 4096)),
      value_option("--frames", "N", "Records (10)", r.frames, count_within(1, proto::limits::records)),
      value_option("--field", "ramp|smooth", "Counting numbers, or a smooth field with noise (ramp)", r.field,
                   parse_field),
      value_option("--compute-ms", "N", "Milliseconds that the ranks sleep before each record (0)", r.compute,
                   parse_pause),
      switch_option("--read", "Then read the file back, and check every value", r.read),
      switch_option("--keep", "Leave the file in place", r.keep),
      switch_option("--json", "Print one JSON object, and no table or progress bar", r.json),
  };
  const std::vector<Option> shared = variable_options(r);
  options.insert(options.begin() + 3, shared.begin(), shared.end());
  std::ranges::move(encoding_options(r.encoding), std::back_inserter(options));
  return options;
}

CommandFiles files_of_bench(const BenchRequest& request) {
  CommandFiles files{.inputs = decomposition_files(request.decomposition),
                     .outputs = {{.role = "the output", .path = request.output, .through_server = true}}};
  files.inputs.push_back({.role = "the template", .path = request.like});
  return files;
}

}  // namespace

Command bench_command() {
  const auto request = std::make_shared<BenchRequest>();
  return {.name = "bench",
          .help = "Measure writing and reading, through a server of its own or the one at --contact",
          .scopes = scope::with_own_ranks,
          .options = bench_options(*request),
          .files = [request] { return files_of_bench(*request); },
          .execute =
              [request](const Invocation& invocation) { return bench(*request, invocation.configuration); }};
}

}  // namespace millrace::launch
