#include "launch/tools/bench/report.hpp"

#include <algorithm>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

#include "proto/base/spelling.hpp"
#include "server/system/wording.hpp"

namespace millrace::launch {
namespace {

using Json = nlohmann::ordered_json;

double mebibytes(std::uint64_t bytes) {
  return static_cast<double>(bytes) / (1U << 20);
}

template <class Quantity>
Quantity largest(const std::vector<RankResult>& ranks, Quantity RankResult::*quantity) {
  return std::ranges::max(ranks, {}, quantity).*quantity;
}

std::uint64_t aggregator_peak(const std::vector<std::string>& statuses) {
  std::uint64_t peak = 0;
  for (const std::string& status : statuses) {
    peak = std::max(peak, Json::parse(status).at("peak_rss_bytes").get<std::uint64_t>());
  }
  return peak;
}

Json results_of(const Workload& workload, const Configuration& configuration, const Measurements& measured) {
  const double megabytes = static_cast<double>(total_bytes(workload.schema)) / 1e6;
  const double write_seconds = seconds_across(measured.ranks, &RankResult::writing);
  Json results{
      {"clients", workload.choice.clients},
      {"client_processes", measured.processes},
      {"aggregators", measured.aggregators.size()},
      {"format", proto::name_of(workload.schema.format())},
      {"rearranger", proto::name_of(configuration.server.rearranger)},
      {"transport", proto::name_of(configuration.transport.value_or(Transport::automatic))},
      {"variables", workload.schema.variables().size()},
      {"frames", workload.request.frames},
      {"bytes", total_bytes(workload.schema)},
      {"file_bytes", measured.file_bytes},
      {"setup_s", seconds_across(measured.ranks, &RankResult::setup)},
      {"write_s", write_seconds},
      {"write_mb_s", megabytes / write_seconds},
      {"raw_mb_s", megabytes / measured.raw_seconds},
      {"blocked_s", largest(measured.ranks, &RankResult::blocked).count()},
      {"client_peak_rss_mib", mebibytes(largest(measured.ranks, &RankResult::peak_rss_bytes))},
      {"client_values_mib", mebibytes(largest(measured.ranks, &RankResult::value_bytes))},
      {"aggregator_peak_rss_mib", mebibytes(aggregator_peak(measured.aggregators))},
  };
  if (workload.request.read) {
    const double read_seconds = seconds_across(measured.ranks, &RankResult::reading);
    results["read_s"] = read_seconds;
    results["read_mb_s"] = megabytes / read_seconds;
  }
  return results;
}

void print_row(std::string_view label, double value, int decimals, std::string_view unit,
               const std::string& note = "") {
  std::cout << "  " << std::left << std::setw(22) << label << std::right << std::setw(10) << std::fixed
            << std::setprecision(decimals) << value << ' ' << unit
            << (note.empty() ? "" : std::string(6 - unit.size(), ' ') + note) << '\n';
}

void print_table(const Json& results) {
  const auto number = [&](const char* key) { return results.at(key).get<double>(); };
  const auto count = [&](const char* key, const char* noun) {
    return server::counted(results.at(key), noun);
  };
  std::cout << count("variables", "variable") << " x " << count("frames", "record") << ", "
            << proto::format_size(results["bytes"]) << ", from " << count("clients", "client") << " through "
            << count("aggregators", "aggregator") << " into " << proto::format_size(results["file_bytes"])
            << " of " << results["format"].get<std::string>() << '\n';
  print_row("write", number("write_mb_s"), 1, "MB/s",
            server::fixed(number("write_mb_s") / number("raw_mb_s"), 2) + " of raw");
  if (results.contains("read_mb_s")) {
    print_row("read", number("read_mb_s"), 1, "MB/s", "every value is right");
  }
  print_row("raw pwrite", number("raw_mb_s"), 1, "MB/s");
  print_row("blocked", number("blocked_s"), 3, "s", "the slowest rank");
  print_row("set-up", number("setup_s"), 3, "s");
  print_row("client peak RSS", number("client_peak_rss_mib"), 1, "MiB",
            "a rank's own values take " + server::fixed(number("client_values_mib"), 1));
  print_row("aggregator peak RSS", number("aggregator_peak_rss_mib"), 1, "MiB");
}

}  // namespace

void report(const Workload& workload, const Configuration& configuration, const Measurements& measurements) {
  const Json results = results_of(workload, configuration, measurements);
  if (workload.request.json) {
    std::cout << results << '\n';
  } else {
    print_table(results);
  }
}

}  // namespace millrace::launch
