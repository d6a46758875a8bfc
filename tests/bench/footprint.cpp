// Measures what Millrace takes in memory and idle CPU, and exits 1 if a figure is over its target.
// Files go to $TMPDIR, which needs room for 1 GiB.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <thread>

#include "tests/integration/harness/ranks.hpp"

namespace millrace::test {
namespace {

constexpr std::uint64_t budget = 64 * mebibyte;
const Command budget_flags{"--memory", std::to_string(budget)};

double mib(std::uint64_t bytes) {
  return static_cast<double>(bytes) / mebibyte;
}

double peak_rss_mib(const Server& server) {
  return mib(std::ranges::max(server.status("peak_rss_bytes")));
}

class Report {
 public:
  void add(const std::string& what, double figure, double target, const char* unit) {
    std::printf("%-72s %7.2f %s (target: under %g)%s\n", what.c_str(), figure, unit, target,
                figure < target ? "" : " MISSED");
    std::fflush(stdout);
    missed_ = missed_ || figure >= target;
  }
  bool missed() const { return missed_; }

 private:
  bool missed_ = false;
};

// Comes first, while this process has run no thread and holds no freed memory.
void measure_client_and_idle_server(Report& report) {
  constexpr std::uint64_t staging = mebibyte;
  constexpr std::chrono::duration<double> idle{5};
  const Scratch scratch;
  const Path contact = scratch / "contact.json";
  const Process launcher(mpirun(2) + Command{MILLRACE_COMMAND, "serve", "--contact", contact});

  const Usage before = usage_of(getpid());
  auto io = connect({.job = fresh_job_id(), .contact = contact, .staging = staging});
  History history(io, scratch / "out.nc", {}, 10000);
  history.write_records(0, 100);
  history.file.sync();
  const Usage after = usage_of(getpid());
  io.finish();
  report.add("RSS that a client adds, with its 1 MiB of staging", mib(after.rss - before.rss),
             10 + mib(staging), "MiB");
  report.add("VmData that a client adds, with its 1 MiB of staging", mib(after.data - before.data),
             32 + mib(staging), "MiB");

  const Server server(2);
  run_job(server, {.ranks = 1}, [&](Connection& job) {
    History(job, scratch / "idle.nc", {}, 10).file.sync();
    const std::array start{usage_of(server.pid(0)), usage_of(server.pid(1))};
    std::this_thread::sleep_for(idle);
    for (const int aggregator : {0, 1}) {
      const double seconds = usage_of(server.pid(aggregator)).cpu_seconds - start.at(aggregator).cpu_seconds;
      report.add("CPU of idle aggregator " + std::to_string(aggregator) + ", with a job connected",
                 100 * seconds / idle.count(), 1, "%  ");
    }
  });
}

double pass_a_gibibyte(Format format, Rearranger rearranger, Transport transport) {
  constexpr int rows = 1024;
  constexpr int columns = mebibyte / sizeof(double);
  const Scratch scratch;
  const Server server(2, budget_flags);
  run_job(server, {.ranks = 4, .options = {.staging = budget, .transport = transport}}, [&](Connection& io) {
    const Box strip{.start = {0, io.rank() * columns / 4}, .count = {rows, columns / 4}};
    const auto strips = io.decomposition({rows, columns}, strip, {rearranger});
    auto file = io.create(scratch / "out.nc", {.format = format});
    auto variable =
        file.add_variable<double>("v", {file.add_dimension("y", rows), file.add_dimension("x", columns)});
    variable.write(strips, Numbers(strips.local_size(), 1.5));
  });
  return peak_rss_mib(server);
}

double pass_many_variables(Compression compression) {
  constexpr int cells = 10000;
  const Scratch scratch;
  const Server server(2, budget_flags);
  run_job(server, {.ranks = 4}, [&](Connection& io) {
    const auto blocks = io.decomposition({cells}, block(cells, io));
    const Numbers values = values_at(block(cells, io));
    auto file = io.create(scratch / "out.nc", {.format = Format::netcdf4});
    const std::vector dimensions{file.add_dimension("time", unlimited), file.add_dimension("cell", cells)};
    for (int v = 0; v < 2000; ++v) {
      file.add_variable<float>("v" + std::to_string(v), dimensions, {.compression = compression});
    }
    for (int record = 0; record < 10; ++record) {
      for (auto& variable : file.variables()) {
        variable.write(blocks, values, record);
      }
    }
  });
  return peak_rss_mib(server);
}

bool meets_targets() {
  Report report;
  measure_client_and_idle_server(report);
  for (const auto& [format, name] :
       {std::pair(Format::cdf5, "CDF-5"), std::pair(Format::netcdf4, "netCDF-4")}) {
    const std::string what = std::string("Aggregator RSS, 1 GiB through 64 MiB, ") + name;
    const double target = mib(budget) + 100;
    report.add(what + ", box, shm", pass_a_gibibyte(format, Rearranger::box, Transport::shm), target, "MiB");
    report.add(what + ", subset, tcp", pass_a_gibibyte(format, Rearranger::subset, Transport::tcp), target,
               "MiB");
  }
  const std::string many = "Aggregator RSS, 2,000 netCDF-4 variables x 10 records, 64 MiB";
  report.add(many, pass_many_variables({}), mib(budget) + 150, "MiB");
  report.add(many + ", deflate", pass_many_variables(deflate()), mib(budget) + 150, "MiB");
  return !report.missed();
}

}  // namespace
}  // namespace millrace::test

int main() try { return millrace::test::meets_targets() ? 0 : 1; } catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
