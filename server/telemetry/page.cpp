// The HTML report: one page, with no script and nothing to fetch.
#include <algorithm>

#include "server/telemetry/views.hpp"

namespace millrace::server {
namespace {

using proto::concat;
using proto::format_size;

constexpr std::size_t most_lanes = 16;
constexpr double plot_width = 1000;
constexpr double lane_height = 56;
constexpr double lane_gap = 8;

constexpr std::string_view head = R"html(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Millrace report</title>
<style>
:root { color-scheme: light dark; --faint: #8882; --muted: #808080 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1100px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.6em } h2 { font-size: 1.15em; margin: 1.8em 0 .3em }
p { color: var(--muted); margin: .3em 0 .6em }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .25em 1em .25em 0; vertical-align: top; white-space: nowrap }
thead th, thead + tbody td { border-bottom: 1px solid var(--faint) }
td:last-child { white-space: normal; overflow-wrap: anywhere; width: 100% }
svg { display: block; width: 100% } svg text { font-size: 13px; fill: var(--muted) }
svg line { stroke: var(--muted) } .idle { fill: var(--faint) }
.legend { display: flex; flex-wrap: wrap; gap: .2em 1.2em; margin-bottom: .6em }
.legend i { display: inline-block; width: .8em; height: .8em; margin-right: .35em; background: currentColor }
path, td rect { fill: currentColor } td svg { min-width: 8em; margin-top: .25em }
.write { color: #0072b2 } .read { color: #009e73 } .flush { color: #56b4e9 } .open { color: #7b52ab }
.codec { color: #d55e00 } .exchange { color: #e69f00 } .wait { color: #e6d740 }
.decompose { color: #cc79a7 } .regrid { color: #8c6d31 } .step { color: #999 }
</style>
<h1>Millrace report</h1>
)html";

std::string escaped(std::string_view text) {
  std::string html;
  for (const char letter : printable(text)) {
    const bool special = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    html += special ? concat("&#", static_cast<int>(letter), ";") : std::string(1, letter);
  }
  return html;
}

// The table's entries are already HTML.
void put_table(std::ostream& out, const Table& table) {
  out << "<table>";
  for (const auto& row : table) {
    const bool heading = &row == &table.front();
    out << (heading ? "<thead><tr>" : "<tr>");
    for (const std::string& entry : row) {
      out << (heading ? "<th>" : "<td>") << entry;
    }
    out << (heading ? "<tbody>\n" : "\n");
  }
  out << "</table>\n";
}

void put_legend(std::ostream& out, const Overview& overview) {
  out << "<div class=legend>";
  for (std::size_t phase = 0; phase < phase_names.size(); ++phase) {
    if (std::ranges::any_of(overview.aggregators,
                            [&](const auto& each) { return each.phases_s[phase] > 0; })) {
      out << "<span><i class=" << phase_names[phase].key << "></i>" << phase_names[phase].doing << "</span>";
    }
  }
  out << "</div>\n";
}

// Draws one column for each interval, in which each phase's height is its fraction of the interval.
void put_lane(std::ostream& out, const Profile& profile, double bottom) {
  const double width = plot_width / static_cast<double>(profile.intervals.size());
  std::vector<double> tops(profile.intervals.size(), bottom);
  for (std::size_t phase = 0; phase < phase_names.size(); ++phase) {
    out << "<path class=" << phase_names[phase].key << " d=\"";
    for (std::size_t column = 0; column < tops.size(); ++column) {
      const double height = lane_height * profile.intervals[column][phase] / profile.interval_s;
      if (height >= 0.01) {
        tops[column] -= height;
        out << 'M' << static_cast<double>(column) * width << ' ' << tops[column] << 'h' << width << 'v'
            << height << 'h' << -width << 'z';
      }
    }
    out << "\"><title>" << phase_names[phase].doing << "</title></path>\n";
  }
}

void put_axis(std::ostream& out, double length_s, double y) {
  const double unit_s = length_s > 7200 ? 3600 : length_s > 600 ? 60 : 1;
  const double length = length_s / unit_s;
  const double decade = std::pow(10, std::floor(std::log10(length / 2)));
  const double tick = decade * (length / decade > 10 ? 2 : length / decade > 4 ? 1 : 0.5);
  for (int count = 0; count * tick <= length; ++count) {
    const double x = plot_width * count * tick / length;
    out << "<line x1=" << x << " x2=" << x << " y1=" << y << " y2=" << y + 5 << " /><text x=" << x
        << " y=" << y + 20 << " text-anchor=middle>" << concat(count * tick)
        << (unit_s == 1    ? " s"
            : unit_s == 60 ? " min"
                           : " h")
        << "</text>\n";
  }
}

void put_timeline(std::ostream& out, const Overview& overview, std::span<const Profile> profiles) {
  const std::size_t lanes = std::min(profiles.size(), most_lanes);
  const double height = static_cast<double>(lanes) * (lane_height + lane_gap);
  const Profile& first = profiles.front();
  out << "<h2>Timeline</h2>\n<p>A lane for each aggregator"
      << (lanes < profiles.size() ? concat(", here ", lanes, " of ", profiles.size()) : "")
      << ". A column is " << format_time(first.interval_s)
      << ", and is full if the aggregator was busy throughout.</p>\n";
  put_legend(out, overview);
  out << "<svg role=img aria-label=\"The aggregators' phases over time\" viewBox=\"-45 0 " << plot_width + 70
      << ' ' << height + 25 << "\" shape-rendering=crispEdges>\n";
  for (std::size_t lane = 0; lane < lanes; ++lane) {
    const std::size_t aggregator = lane * profiles.size() / lanes;
    const double top = static_cast<double>(lane) * (lane_height + lane_gap);
    out << "<text x=-10 y=" << top + lane_height / 2 + 5 << " text-anchor=end>" << aggregator
        << "</text><rect class=idle y=" << top << " width=" << plot_width << " height=" << lane_height
        << " />\n";
    put_lane(out, profiles[aggregator], top + lane_height);
  }
  put_axis(out, first.interval_s * static_cast<double>(first.intervals.size()), height - lane_gap);
  out << "</svg>\n";
}

std::string bar(const PhaseSeconds& seconds, double full_s) {
  std::string svg = "<svg height=15>";
  double left = 0;
  for (std::size_t phase = 0; phase < seconds.size(); ++phase) {
    if (seconds[phase] > 0) {
      const double width = 100 * seconds[phase] / full_s;
      svg += concat("<rect class=", phase_names[phase].key, " x=", fixed(left, 2),
                    "% width=", fixed(width, 2), "% height=15><title>", phase_names[phase].doing, ": ",
                    format_time(seconds[phase]), "</title></rect>");
      left += width;
    }
  }
  return svg + "</svg>";
}

Table load_table(const Overview& overview) {
  double busiest_s = 0;
  for (const AggregatorStatus& each : overview.aggregators) {
    busiest_s = std::max(busiest_s, total(each.phases_s));
  }
  Table table{{"Aggregator", "Host", "Written", "Read", "Peak RSS", "Busy", "By phase"}};
  for (const AggregatorStatus& each : overview.aggregators) {
    table.push_back({concat(each.aggregator), escaped(each.host), format_size(each.bytes_written),
                     format_size(each.bytes_read), format_size(each.peak_rss_bytes),
                     format_time(total(each.phases_s)), bar(each.phases_s, busiest_s)});
  }
  return table;
}

Table job_times(const Overview& overview) {
  Table table{{"Ranks", "Slowest", "Connected", "Blocked", "Full staging", "Awaiting results", "Job"}};
  for (const JobStatus& job : overview.jobs) {
    const auto told = [&](const std::string& text) { return job.ranks_reported > 0 ? text : "unknown"; };
    const RankTimes& rank = job.slowest;
    table.push_back({concat(job.ranks), told(concat("rank ", rank.rank)), told(format_time(rank.connected_s)),
                     told(format_time(rank.blocked_s)), told(format_time(rank.staging_s)),
                     told(format_time(rank.results_s)), escaped(job.name)});
  }
  return table;
}

Table file_sizes(const Overview& overview) {
  Table table{{"State", "Written", "Read", "File"}};
  for (const FileStatus& file : overview.files) {
    table.push_back({std::string(state_of(file, true)), format_size(file.bytes_written),
                     format_size(file.bytes_read), escaped(file.path)});
  }
  return table;
}

void put_latest(std::ostream& out, std::string_view heading, const Table& table, std::uint64_t all) {
  const std::size_t shown = table.size() - 1;
  if (shown > 0) {
    out << "<h2>" << heading << "</h2>\n"
        << (shown < all ? concat("<p>The latest ", shown, " of ", all, ".</p>\n") : "");
    put_table(out, table);
  }
}

}  // namespace

std::string to_html(const Overview& overview, std::span<const Profile> profiles) {
  std::ostringstream out;
  out << std::fixed << std::setprecision(2) << head << "<table>";
  for (const auto& row : summarise(overview)) {
    out << "<tr><th>" << row.front() << "<td>" << escaped(row.back()) << '\n';
  }
  out << "</table>\n";
  put_timeline(out, overview, profiles);
  out << "<h2>Load</h2>\n";
  put_table(out, load_table(overview));
  put_latest(out, "Jobs", job_times(overview), overview.aggregators.front().jobs_admitted);
  put_latest(out, "Files", file_sizes(overview), overview.aggregators.front().files_opened);
  out << "</html>\n";
  return out.str();
}

}  // namespace millrace::server
