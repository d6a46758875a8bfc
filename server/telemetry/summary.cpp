// The summary of a run, with advice on tuning. docs/monitoring.md lists the rules of the advice.
#include <algorithm>
#include <filesystem>
#include <set>

#include "server/telemetry/views.hpp"

namespace millrace::server {
namespace {

using proto::concat;
using proto::format_size;
using Status = AggregatorStatus;

constexpr std::size_t most_names = 3;
constexpr std::size_t most_phases = 4;

// The last job of the program whose slowest rank was blocked longest; null if no rank has reported.
const JobStatus* most_blocked(const Overview& overview) {
  const auto job = std::ranges::max_element(overview.jobs, {}, [](const JobStatus& each) {
    return std::pair(each.ranks_reported > 0, each.program.blocked_s);
  });
  return job == overview.jobs.end() || job->ranks_reported == 0 ? nullptr : &*job;
}

double mean(const Overview& overview, double Status::*field) {
  return overview.sum(field) / static_cast<double>(overview.aggregators.size());
}

PhaseSeconds mean_phases(const Overview& overview) {
  PhaseSeconds seconds{};
  for (const Status& each : overview.aggregators) {
    for (std::size_t phase = 0; phase < seconds.size(); ++phase) {
      seconds[phase] += each.phases_s[phase] / static_cast<double>(overview.aggregators.size());
    }
  }
  return seconds;
}

// The time that a rank spent on packing, unpacking, connecting and sorting maps.
double own_work_s(const RankTimes& rank) {
  return std::max(0.0, rank.blocked_s - rank.staging_s - rank.results_s);
}

// "2 files (history.nc, restart.nc)". Only the latest files are known by name.
template <class Chosen>
std::string files_where(const Overview& overview, std::uint64_t count, Chosen chosen) {
  std::set<std::string> seen;
  std::string names;
  std::uint64_t known = 0;
  for (const FileStatus& file : overview.files) {
    const std::string name = std::filesystem::path(file.path).filename();
    if (!chosen(file)) {
      continue;
    }
    ++known;
    const bool is_new = seen.insert(name).second;
    if (is_new && seen.size() <= most_names) {
      names += (names.empty() ? "" : ", ") + name;
    }
  }
  const bool more = seen.size() > most_names || known < count;
  return counted(count, "file") + (names.empty() ? "" : concat(" (", names, more ? ", ...)" : ")"));
}

std::string data_line(const Overview& overview) {
  const std::uint64_t stored = overview.aggregators.front().files_stored;
  const std::uint64_t read = overview.sum(&Status::bytes_read);
  return concat(format_size(overview.sum(&Status::bytes_written)), " written, ",
                read > 0 ? format_size(read) + " read, " : "", "stored as ",
                files_where(overview, stored, [](const FileStatus& file) { return file.stored; }));
}

void add_model_rows(Table& rows, const Overview& overview) {
  const JobStatus* job = most_blocked(overview);
  if (job == nullptr) {
    rows.push_back({"model", "its blocked time is unknown: no rank said goodbye"});
    return;
  }
  const RankTimes& rank = job->program;
  const std::uint64_t jobs = overview.aggregators.front().jobs_admitted;
  std::string which = rank.jobs > 1 ? concat(", in ", rank.jobs, " successive jobs") : "";
  if (jobs > rank.jobs) {
    which += concat(rank.jobs > 1 ? " up to '" : ", in job '", job->name, "'");
  }
  rows.push_back(
      {"model",
       concat("blocked for ", format_time(rank.blocked_s), " of ", format_time(rank.connected_s), " (",
              format_percentage(rank.blocked_s, rank.connected_s), ") on rank ", rank.rank,
              ", the slowest of ",
              job->ranks_reported < job->ranks ? concat("the ", job->ranks_reported, " that reported")
                                               : concat(job->ranks),
              which)});
  rows.push_back(
      {"", concat("copying and set-up ", format_time(own_work_s(rank)), ", full staging ",
                  format_time(rank.staging_s), ", awaiting results ", format_time(rank.results_s))});
}

void add_aggregator_rows(Table& rows, const Overview& overview) {
  PhaseSeconds seconds = mean_phases(overview);
  const double busy_s = total(seconds);
  const double uptime_s = mean(overview, &Status::uptime_s);
  rows.push_back(
      {"aggregators", concat(overview.aggregators.size(), ", busy for ", format_time(busy_s), " of ",
                             format_time(uptime_s), " (", format_percentage(busy_s, uptime_s), ")")});
  std::string parts;
  for (std::size_t shown = 0; shown < most_phases; ++shown) {
    const auto largest = std::ranges::max_element(seconds);
    if (*largest > busy_s / 100) {
      parts += concat(parts.empty() ? "" : ", ", phase_names.at(largest - seconds.begin()).doing, " ",
                      format_percentage(*largest, busy_s));
    }
    *largest = 0;
  }
  if (!parts.empty()) {
    rows.push_back({"", parts});
  }
}

// The advice for a run in which the aggregators were the limit.
std::string bottleneck(const Overview& overview) {
  const PhaseSeconds seconds = mean_phases(overview);
  const auto in = [&](auto... phases) { return (seconds[index_of(phases)] + ...); };
  const double storage_s = in(Phase::write, Phase::read, Phase::flush, Phase::open);
  const double among_s = in(Phase::exchange, Phase::wait);
  const double most_s =
      std::max({storage_s, among_s, in(Phase::codec), in(Phase::decompose), in(Phase::regrid)});
  if (most_s == in(Phase::codec)) {
    return "compression-bound: give the aggregators more cores, or lower the level";
  }
  if (most_s == in(Phase::regrid)) {
    return "regridding-bound: raise --aggregators, if there are free cores for them";
  }
  if (most_s == in(Phase::decompose)) {
    return "checking maps took longest: make each decomposition once, and keep it";
  }
  if (most_s == among_s) {
    return in(Phase::exchange) > in(Phase::wait)
               ? "exchange-bound: try --rearranger box, and check the network that MPI uses"
               : "the aggregators mostly waited for each other: give each a free core, and use fewer, larger "
                 "calls";
  }
  if (overview.aggregators.front().evictions > overview.aggregators.front().files_opened) {
    return "files were closed and reopened again and again: raise --open-files";
  }
  if (mean(overview, &Status::steps_cpu_s) > 0.75 * total(seconds)) {
    return "processor-bound: raise --aggregators, if there are free cores for them";
  }
  const bool one_node = std::ranges::all_of(overview.aggregators, [&](const Status& each) {
    return each.host == overview.aggregators.front().host;
  });
  return one_node ? "storage-bound: more aggregators on this node will not help; compress, or write less"
                  : "storage-bound: raise --stripe-count if targets are unused; else compress, or write less";
}

}  // namespace

std::string advise(const Overview& overview) {
  const JobStatus* job = most_blocked(overview);
  if (overview.aggregators.front().failures > 0) {
    return "mend the failure first: the server's log gives its cause";
  }
  if (job == nullptr) {
    return "call finish() on every rank, so that the model's time is reported";
  }
  const RankTimes& rank = job->program;
  const double busy_s = total(mean_phases(overview));
  if (rank.blocked_s < 0.05 * rank.connected_s) {
    return "output costs the model under 5% of its time: nothing to tune";
  }
  if (rank.blocked_s < 1) {
    return "the model was blocked for under a second: too little to tune by";
  }
  if (own_work_s(rank) > rank.blocked_s / 2) {
    return "the time went on the ranks themselves, copying and setting up: no server setting will help";
  }
  if (mean(overview, &Status::network_cpu_s) > std::max(busy_s, rank.connected_s / 2)) {
    return "receiving-bound: raise --aggregators";
  }
  if (busy_s < (rank.staging_s + rank.results_s) / 2) {
    return "the aggregators were idle while the model waited: look for a late rank with millrace status";
  }
  if (busy_s > 0.7 * rank.connected_s) {
    return bottleneck(overview);
  }
  if (rank.staging_s > rank.results_s) {
    return "staging was full, yet the aggregators had time to spare: raise --staging or --memory";
  }
  return overview.sum(&Status::bytes_read) > overview.sum(&Status::bytes_written)
             ? bottleneck(overview)
             : "the model mostly awaited results: use close_async and sync_async, and sync less often";
}

Table summarise(const Overview& overview) {
  const Status& first = overview.aggregators.front();
  if (first.jobs_admitted == 0) {
    return {{"data", "none: no job connected"}};
  }
  Table rows{{"data", data_line(overview)}};
  if (first.files_unfinished > 0) {
    const auto unfinished = [](const FileStatus& file) { return file.writable && !file.stored; };
    rows.push_back({"unfinished", files_where(overview, first.files_unfinished, unfinished)});
  }
  for (const std::string& path : first.rounded) {
    rows.push_back({&path == first.rounded.data() ? "rounded" : "", path});
  }
  if (first.files_rounded > first.rounded.size()) {
    rows.push_back(
        {"", concat("and ", first.files_rounded - first.rounded.size(), " more, which the log names")});
  }
  add_model_rows(rows, overview);
  add_aggregator_rows(rows, overview);
  rows.push_back({"advice", advise(overview)});
  return rows;
}

}  // namespace millrace::server
