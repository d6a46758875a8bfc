#include "server/telemetry/views.hpp"

#include <algorithm>
#include <functional>

namespace millrace::server {
namespace {

using proto::concat;
using proto::format_size;

constexpr std::size_t most_ended_shown = 5;
constexpr double long_wait_s = 1;

std::size_t characters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string state_of(const JobStatus& job) {
  if (!job.ended) {
    const std::string since = job.stall_s < long_wait_s ? "" : ", for " + format_time(job.stall_s);
    return !job.stall.empty() ? job.stall + since : "running";
  }
  return job.ranks_reported == 0 ? "ended"
                                 : concat("ended; blocked for ", format_time(job.slowest.blocked_s), " of ",
                                          format_time(job.slowest.connected_s));
}

Table job_table(const Overview& overview) {
  Table table{{"JOB", "RANKS", "CALLS", "STATE"}};
  std::size_t ended = std::ranges::count(overview.jobs, true, &JobStatus::ended);
  for (const JobStatus& job : overview.jobs) {
    if (!job.ended || ended <= most_ended_shown) {
      table.push_back({job.name, concat(job.ranks), concat(job.calls), state_of(job)});
    }
    ended -= job.ended ? 1 : 0;
  }
  return table;
}

Table file_table(const Overview& overview) {
  Table table{{"JOB", "WRITTEN", "READ", "STATE", "FILE"}};
  for (const FileStatus& file : overview.files) {
    table.push_back({file.job, format_size(file.bytes_written), format_size(file.bytes_read),
                     std::string(state_of(file, false)), file.path});
  }
  return table;
}

Table aggregator_table(const Overview& overview) {
  Table table{{"AGGREGATOR", "HOST", "WRITTEN", "WRITING", "BUSY", "MEMORY", "PEAK RSS", "POOL", "EVICTED"}};
  for (const AggregatorStatus& each : overview.aggregators) {
    table.push_back({concat(each.aggregator), each.host, format_size(each.bytes_written),
                     format_rate(each.write_bytes_per_s),
                     format_percentage(total(each.phases_s) + each.in_step_s, each.uptime_s),
                     format_size(each.memory_used_bytes) + " of " + format_size(each.memory_budget_bytes),
                     format_size(each.peak_rss_bytes), concat(each.open_files, " of ", each.open_files_limit),
                     concat(each.evictions)});
  }
  return table;
}

// Writes Prometheus's text format, in which all samples of a metric follow its description.
class Exposition {
 public:
  void metric(std::string_view name, std::string_view help) {
    name_ = concat("millrace_", name);
    out_ << "# HELP " << name_ << ' ' << help << "\n# TYPE " << name_
         << (name.ends_with("_total") ? " counter\n" : " gauge\n");
  }

  template <class Number>
  void sample(const std::string& labels, Number value) {
    out_ << name_ << (labels.empty() ? "" : "{" + labels + "}") << ' ' << std::setprecision(12) << value
         << '\n';
  }

  template <class Item, class Value>
  void each(const std::vector<Item>& items, std::string_view name, Value value, std::string_view help) {
    metric(name, help);
    for (const Item& item : items) {
      sample(labels_of(item), std::invoke(value, item));
    }
  }

  static std::string labels_of(const AggregatorStatus& status) {
    return concat("aggregator=\"", status.aggregator, "\",host=", label(status.host));
  }

  std::string text() const { return out_.str(); }

 private:
  // std::quoted escapes the backslash and the quote, as the format does.
  static std::string label(const std::string& text) { return concat(std::quoted(printable(text))); }

  // Prometheus keeps the label `job` for itself. Names can repeat, so each series has an id.
  static std::string labels_of(const JobStatus& job) {
    return concat("id=\"", job.id, "\",job_name=", label(job.name));
  }

  static std::string labels_of(const FileStatus& file) {
    return concat("id=\"", file.id, "\",job_name=", label(file.job), ",path=", label(file.path));
  }

  std::ostringstream out_;
  std::string name_;
};

void expose_aggregators(Exposition& out, const std::vector<AggregatorStatus>& all) {
  using Status = AggregatorStatus;
  out.each(all, "uptime_seconds", &Status::uptime_s, "Time since the aggregator started.");
  out.each(all, "written_bytes_total", &Status::bytes_written, "Values written, before compression.");
  out.each(all, "read_bytes_total", &Status::bytes_read, "Values read.");
  out.each(all, "steps_total", &Status::steps, "Steps carried out.");
  out.each(all, "in_step_seconds", &Status::in_step_s, "Time that the present step has lasted.");
  out.each(all, "memory_used_bytes", &Status::memory_used_bytes, "Memory that blocks of values take.");
  out.each(all, "memory_budget_bytes", &Status::memory_budget_bytes, "The memory setting.");
  out.each(all, "peak_rss_bytes", &Status::peak_rss_bytes, "The most resident memory so far.");
  out.each(all, "pool_files", &Status::open_files, "Files that the pool holds open.");
  out.each(all, "pool_limit_files", &Status::open_files_limit, "The open-files setting.");
  out.each(all, "pool_evictions_total", &Status::evictions, "Files closed to make room in the pool.");
  out.each(all, "connections", &Status::connections, "Connections from ranks and aggregators.");
  out.metric("phase_seconds_total", "Time in each phase of the steps.");
  for (const Status& each : all) {
    for (std::size_t phase = 0; phase < phase_names.size(); ++phase) {
      out.sample(concat(Exposition::labels_of(each), ",phase=\"", phase_names[phase].key, "\""),
                 each.phases_s[phase]);
    }
  }
}

}  // namespace

std::string in_columns(const Table& table, std::string_view indent) {
  std::vector<std::size_t> widths(table.front().size());
  for (const auto& row : table) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], characters(printable(row[column])));
    }
  }
  std::string text;
  for (const auto& row : table) {
    text += indent;
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string entry = printable(row[column]);
      text +=
          entry + (column + 1 < row.size() ? std::string(widths[column] + 2 - characters(entry), ' ') : "\n");
    }
  }
  return text;
}

std::string_view state_of(const FileStatus& file, bool server_ended) {
  if (file.failed || file.stored) {
    return file.failed ? "failed" : "stored";
  }
  if (server_ended) {
    return file.writable ? "abandoned" : "read";
  }
  return file.writable ? "writing" : "reading";
}

std::string to_text(const Overview& overview) {
  using Status = AggregatorStatus;
  const Status& first = overview.aggregators.front();
  std::string text =
      concat(counted(overview.aggregators.size(), "aggregator"), ", up ", format_time(first.uptime_s), ": ",
             counted(std::ranges::count(overview.jobs, false, &JobStatus::ended), "job"), " running, ",
             counted(first.files_stored, "file"), " stored, ", counted(first.failures, "failure"),
             "\nWritten ", format_size(overview.sum(&Status::bytes_written)), ", now ",
             format_rate(overview.sum(&Status::write_bytes_per_s)), "; read ",
             format_size(overview.sum(&Status::bytes_read)), ", now ",
             format_rate(overview.sum(&Status::read_bytes_per_s)), "\n");
  const Status& longest = *std::ranges::max_element(overview.aggregators, {}, &Status::in_step_s);
  if (longest.in_step_s >= long_wait_s) {
    text += concat("Waiting for storage: one step has lasted ", format_time(longest.in_step_s), "\n");
  }
  for (const Table& table : {job_table(overview), file_table(overview), aggregator_table(overview)}) {
    text += table.size() > 1 ? "\n" + in_columns(table) : "";
  }
  return text;
}

std::string to_prometheus(const Overview& overview) {
  Exposition out;
  const AggregatorStatus& first = overview.aggregators.front();
  const auto whole = [&](std::string_view name, std::uint64_t value, std::string_view help) {
    out.metric(name, help);
    out.sample("", value);
  };
  std::vector<JobStatus> jobs = overview.jobs;
  std::erase_if(jobs, [](const JobStatus& job) { return job.ended; });
  whole("jobs", jobs.size(), "Jobs that are running.");
  whole("jobs_admitted_total", first.jobs_admitted, "Jobs admitted.");
  whole("files_stored_total", first.files_stored, "Files written and closed with success.");
  whole("failures_total", first.failures, "Failures that the server has logged.");
  expose_aggregators(out, overview.aggregators);
  out.each(jobs, "job_ranks", &JobStatus::ranks, "The job's size.");
  out.each(jobs, "job_calls_total", &JobStatus::calls, "Collective calls carried out.");
  const auto stalled = [](const JobStatus& job) { return !job.stall.empty(); };
  out.each(jobs, "job_waiting", stalled, "1 while the job waits for one of its ranks.");
  out.each(jobs, "job_waiting_seconds", &JobStatus::stall_s, "Time that this wait has lasted.");
  out.each(overview.files, "file_written_bytes_total", &FileStatus::bytes_written,
           "Values written to an open file.");
  out.each(overview.files, "file_read_bytes_total", &FileStatus::bytes_read,
           "Values read from an open file.");
  out.each(overview.files, "file_failed", &FileStatus::failed, "1 if an open file will not be published.");
  return out.text();
}

}  // namespace millrace::server
