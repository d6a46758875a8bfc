// The summary of a run.
#include <algorithm>
#include <filesystem>
#include <ranges>
#include <set>

#include "server/telemetry/figures.hpp"
#include "server/telemetry/views.hpp"

namespace millrace::server {
namespace {

using proto::concat;
using proto::format_size;
using Status = AggregatorStatus;

constexpr std::size_t most_names = 3;
constexpr std::size_t most_phases = 4;
constexpr std::size_t most_calls = 3;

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
  std::string calls;
  const auto by_time = calls_by_time(rank);
  for (const auto& [call, seconds] : by_time | std::views::take(most_calls)) {
    calls += concat(calls.empty() ? "longest in " : ", ", call, " ", format_time(seconds));
  }
  if (!calls.empty()) {
    rows.push_back({"", calls});
  }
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

}  // namespace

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
  if (closes(overview, proto::Closing::unguarded)) {
    rows.push_back({"closes",
                    "waited, because Millrace's library was loaded after the C library, and could not guard "
                    "the model's own file operations"});
  }
  if (closes(overview, proto::Closing::several_executables)) {
    rows.push_back({"closes", "waited, because the launch has other executables, which may lack the guard"});
  }
  if (closes(overview, proto::Closing::unknown_launch)) {
    rows.push_back({"closes", "waited, because the launcher does not tell which processes are the model's"});
  }
  add_aggregator_rows(rows, overview);
  rows.push_back({"advice", advise(overview)});
  return rows;
}

}  // namespace millrace::server
