#include "server/telemetry/run_report.hpp"

#include <unistd.h>

#include <cstring>
#include <fstream>
#include <iostream>
#include <utility>

#include "server/system/log.hpp"
#include "server/telemetry/views.hpp"

namespace millrace::server {
namespace {

namespace fs = std::filesystem;
using proto::concat;

std::string cannot_write(std::string_view what, const fs::path& path, int reason) {
  return concat("cannot write the ", what, " '", path.string(), "': ", proto::system_reason(reason));
}

void check_writable(std::string_view what, const fs::path& path) {
  if (path.empty()) {
    return;
  }
  std::error_code ignored;
  const bool existed = fs::exists(path, ignored);
  if (fs::is_directory(path, ignored)) {
    proto::fail(ErrorCode::denied, cannot_write(what, path, EISDIR));
  }
  bool writable = false;
  if (existed) {
    writable = access(path.c_str(), W_OK) == 0;
  } else {
    writable = std::ofstream(path).is_open();
  }
  if (!writable) {
    proto::fail(ErrorCode::denied, cannot_write(what, path, errno));
  }
  if (!existed) {
    fs::remove(fs::canonical(path));
  }
}

// Returns whether all was written.
bool finish(std::ofstream& file, std::string_view what, const fs::path& path) {
  file.close();
  if (!file) {
    log_error(cannot_write(what, path, errno));
  }
  return file.good();
}

// One aggregator's events in Chrome's trace format, in which each aggregator appears as a process.
std::string trace_events(const Timeline& timeline, const AggregatorStatus& status) {
  // Whole microseconds, rounded alike at both ends, keep each span within the one around it.
  const auto microseconds = [](double seconds) { return std::llround(1e6 * seconds); };
  const std::string place = concat(R"("pid":)", status.aggregator + 1, R"(,"tid":)", status.aggregator + 1);
  std::ostringstream out;
  out << R"({"ph":"M","name":"process_name",)" << place << R"(,"args":{"name":)"
      << json_string(concat("aggregator ", status.aggregator, " on ", status.host)) << "}},\n"
      << R"({"ph":"M","name":"thread_name",)" << place << R"(,"args":{"name":"steps"}})";
  // Backwards, so that of two spans that begin together the outer one comes first.
  for (auto span = timeline.spans().rbegin(); span != timeline.spans().rend(); ++span) {
    out << ",\n"
        << R"({"ph":"X","name":")" << phase_names[index_of(span->phase)].key << "\"," << place << R"(,"ts":)"
        << microseconds(span->begin_s) << R"(,"dur":)"
        << microseconds(span->end_s) - microseconds(span->begin_s) << R"(,"args":{"job":)"
        << json_string(span->job) << (span->file.empty() ? "" : R"(,"file":)" + json_string(span->file))
        << R"(,"bytes":)" << span->bytes << "}}";
  }
  return out.str();
}

}  // namespace

RunReport::RunReport(const AggregatorGroup& group, const Settings& settings)
    : group_(group),
      settings_(settings.reports),
      outputs_(agree_on(group, settings)),
      timeline_(outputs_.report, outputs_.trace_memory) {}

// Aggregator 0's settings decide, because a launcher may pass an environment variable to only some
// aggregators.
RunReport::Outputs RunReport::agree_on(const AggregatorGroup& group, const Settings& settings) {
  const ReportSettings& own = settings.reports;
  std::array<std::uint64_t, 3> outputs{};
  group.on_first([&] {
    check_writable("trace", own.trace);
    check_writable("report", own.report);
    outputs = {own.summary, !own.report.empty(), own.trace.empty() ? 0 : own.trace_memory};
  });
  group.maximum(outputs);
  return {.summary = outputs[0] != 0, .report = outputs[1] != 0, .trace_memory = outputs[2]};
}

// Aggregator 0 takes each aggregator's text in turn, and so holds one at a time.
void RunReport::gather(std::string mine, const std::function<void(const std::string&)>& take) const {
  std::vector<std::uint64_t> sizes(group_.size());
  sizes[group_.rank()] = mine.size();
  group_.sum(sizes);
  if (group_.rank() != 0) {
    const AggregatorGroup::PeerBuffer peer_buffer{.peer = 0,
                                                  .bytes = std::as_writable_bytes(std::span(mine))};
    group_.exchange({&peer_buffer, 1}, {});
    return;
  }
  take(mine);
  for (std::uint32_t peer = 1; peer < group_.size(); ++peer) {
    mine.resize(sizes[peer]);
    const AggregatorGroup::PeerBuffer peer_buffer{.peer = peer,
                                                  .bytes = std::as_writable_bytes(std::span(mine))};
    group_.exchange({}, {&peer_buffer, 1});
    take(mine);
  }
}

// All profiles are extended to the same end time, so that they have the same intervals.
std::vector<Profile> RunReport::gather_profiles() const {
  const std::uint64_t end_us = group_.largest(static_cast<std::uint64_t>(1e6 * timeline_.now_s()) + 1);
  Profile own = timeline_.profile();
  own.cover(1e-6 * static_cast<double>(end_us));
  const std::size_t bytes = std::span(own.intervals).size_bytes();
  std::vector<Profile> profiles;
  gather({reinterpret_cast<const char*>(own.intervals.data()), bytes}, [&](const std::string& theirs) {
    std::memcpy(profiles.emplace_back(own).intervals.data(), theirs.data(), std::min(bytes, theirs.size()));
  });
  return profiles;
}

// Returns the summary's row about the trace file.
Table RunReport::write_trace(const AggregatorStatus& status) const {
  std::uint64_t dropped = timeline_.dropped_spans();
  group_.sum({&dropped, 1});
  std::ofstream file;
  if (group_.rank() == 0) {
    file.open(settings_.trace);
  }
  std::string lead = concat(R"({"otherData":{"dropped_spans":)", dropped, R"(},"traceEvents":[)", "\n");
  gather(trace_events(timeline_, status),
         [&](const std::string& events) { file << std::exchange(lead, ",\n") << events; });
  file << "\n]}\n";
  if (group_.rank() != 0) {
    return {};
  }
  const bool written = finish(file, "trace", settings_.trace);
  if (!written) {
    return {};
  }
  return {{"trace",
           settings_.trace.string() + (dropped == 0 ? ""
                                                    : concat(", without its first ", counted(dropped, "span"),
                                                             ": --trace-memory keeps more"))}};
}

void RunReport::render(const AggregatorStatus& status) const {
  std::vector<Profile> profiles;
  if (outputs_.report) {
    profiles = gather_profiles();
  }
  Table files;
  if (outputs_.trace_memory > 0) {
    files = write_trace(status);
  }
  std::vector<AggregatorStatus> statuses;
  if (outputs_.summary || outputs_.report) {
    gather(to_json(status), [&](const std::string& text) { statuses.push_back(status_from_json(text)); });
  }
  if (statuses.empty()) {
    return;
  }
  const Overview overview(std::move(statuses));
  if (outputs_.report) {
    std::ofstream file(settings_.report);
    file << to_html(overview, profiles);
    const bool written = finish(file, "report", settings_.report);
    if (written) {
      files.push_back({"report", settings_.report});
    }
  }
  if (outputs_.summary) {
    Table rows = summarise(overview);
    rows.insert(rows.end(), files.begin(), files.end());
    std::cerr << "millrace: summary\n" + in_columns(rows, "  ");
  }
}

}  // namespace millrace::server
