#include "launch/cli/settings.hpp"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "launch/cli/text.hpp"
#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"
#include "proto/base/spelling.hpp"

namespace millrace::launch {
namespace {

using proto::fail;
using Text = const std::string&;

constexpr std::uint64_t most_of_anything = 1U << 20;

std::uint64_t size_at_least(Text text, std::uint64_t least) {
  const std::uint64_t size = proto::parse_size(text);
  if (size < least) {
    fail(ErrorCode::invalid, "'", text, "' is below the minimum of ", proto::format_size(least));
  }
  return size;
}

bool parse_truth(Text text) {
  if (trimmed(text) != "true" && trimmed(text) != "false") {
    fail(ErrorCode::invalid, "'", text, "' is neither true nor false");
  }
  return trimmed(text) == "true";
}

std::vector<std::string> parse_words(Text text) {
  std::vector<std::string> words = split(text, blanks);
  std::erase(words, "");
  if (words.empty()) {
    fail(ErrorCode::invalid, "it is empty");
  }
  return words;
}

std::string parse_word(Text text) {
  const std::vector<std::string> words = parse_words(text);
  if (words.size() > 1) {
    fail(ErrorCode::invalid, "'", text, "' is more than one word");
  }
  return words.front();
}

void add_hints(Configuration& configuration, Text text) {
  for (const std::string& hint : split(text, ";")) {
    const std::size_t equals = hint.find('=');
    if (equals == std::string::npos || equals == 0 || equals + 1 == hint.size()) {
      fail(ErrorCode::invalid, "'", hint, "' is not a hint such as cb_nodes=4");
    }
    const std::string key(trimmed(hint.substr(0, equals)));
    configuration.server.storage.hints[key] = trimmed(hint.substr(equals + 1));
  }
}

// A setting is added here and nowhere else.
const std::vector<Setting> table{
    {.name = "contact",
     .value = "FILE",
     .scopes = scope::server | scope::admin | scope::observer | scope::planned,
     .help = "The file through which clients find the server",
     .apply = [](Configuration& c, Text text) { c.server.contact = parse_path(text); }},
    {.name = "aggregators",
     .value = "N",
     .scopes = scope::sidecar | scope::planned,
     .help = "Server processes to start (1, or one for each node; 3 for doctor)",
     .apply = [](Configuration& c, Text text) { c.aggregators = parse_count(text, 1, 1U << 16); }},
    {.name = "launcher",
     .value = "COMMAND",
     .scopes = scope::sidecar | scope::planned,
     .help = "What starts them, followed by -n N (mpiexec)",
     .apply = [](Configuration& c, Text text) { c.launcher = parse_words(text); }},
    {.name = "memory",
     .value = "SIZE",
     .scopes = scope::server | scope::planned,
     .help = "Each aggregator's budget for data (256MiB)",
     .apply = [](Configuration& c,
                 Text text) { c.server.memory = size_at_least(text, proto::limits::least_memory); }},
    {.name = "jobs",
     .value = "N",
     .scopes = scope::server | scope::planned,
     .help = "Jobs served at once; each has a share of the budget (one for each MiB of it, from 32 to 256)",
     .apply = [](Configuration& c, Text text) { c.server.jobs = parse_count(text, 1, most_of_anything); }},
    {.name = "rearranger",
     .value = "auto|box|subset",
     .scopes = scope::server | scope::per_job | scope::planned,
     .help = "How data reaches the aggregators (auto)",
     .apply = [](Configuration& c, Text text) { c.server.rearranger = proto::parse_rearranger(text); }},
    {.name = "interface",
     .value = "NAME",
     .scopes = scope::server,
     .help = "The network interface or address that TCP listens on (lo)",
     .apply = [](Configuration& c, Text text) { c.server.interface = parse_word(text); }},
    {.name = "timeout",
     .value = "TIME",
     .scopes = scope::server | scope::client | scope::admin | scope::observer | scope::per_job,
     .help = "Silence after which a process counts as dead (60s)",
     .apply = [](Configuration& c, Text text) { c.server.timeout = parse_positive_duration(text); }},
    {.name = "join-timeout",
     .value = "TIME",
     .scopes = scope::server,
     .help = "Time for all ranks of a job to connect (10min)",
     .apply = [](Configuration& c, Text text) { c.server.join_timeout = parse_positive_duration(text); }},
    {.name = "storage-timeout",
     .value = "TIME",
     .scopes = scope::server | scope::examined,
     .help = "Time without a byte read or written after which storage counts as hung (30min)",
     .apply = [](Configuration& c, Text text) { c.server.storage_timeout = parse_positive_duration(text); }},
    {.name = "grace",
     .value = "TIME",
     .scopes = scope::server | scope::admin,
     .help = "Time that running jobs get when the server is told to end (10s after a signal, 60s after stop)",
     .apply = [](Configuration& c, Text text) { c.server.grace = proto::parse_duration(text); }},
    {.name = "idle-timeout",
     .value = "TIME",
     .scopes = scope::standing,
     .help = "Time without a running job after which the server ends; 0 is never (0)",
     .apply = [](Configuration& c, Text text) { c.server.idle_timeout = proto::parse_duration(text); }},
    {.name = "encrypt",
     .value = "",
     .scopes = scope::server,
     .help = "Encrypt TCP connections (true, except on loopback, ib* and hsn*)",
     .apply = [](Configuration& c, Text text) { c.server.encrypt = parse_truth(text); }},
    {.name = "root",
     .value = "DIRECTORY",
     .scopes = scope::server,
     .help = "Refuse files outside this directory",
     .apply = [](Configuration& c, Text text) { c.server.root = parse_path(text); }},
    {.name = "open-files",
     .value = "N",
     .scopes = scope::server,
     .help = "Files that an aggregator keeps open (64)",
     .apply = [](Configuration& c, Text text) { c.server.storage.open_files = parse_count(text, 1, 1000); }},
    {.name = "open-datasets",
     .value = "N",
     .scopes = scope::server,
     .help = "HDF5 datasets that an aggregator keeps open (256)",
     .apply = [](Configuration& c,
                 Text text) { c.server.storage.open_datasets = parse_count(text, 1, most_of_anything); }},
    {.name = "stripe-size",
     .value = "SIZE",
     .scopes = scope::server | scope::per_job | scope::planned | scope::examined,
     .help = "Where writers are cut apart; 0 asks the file system, 1 does not align (0)",
     .apply = [](Configuration& c, Text text) { c.server.storage.stripe_size = parse_stripe_size(text); }},
    {.name = "stripe-count",
     .value = "N",
     .scopes = scope::server | scope::per_job | scope::planned | scope::examined,
     .help = "Storage targets of a new file; 0 leaves it to the file system, -1 takes all (0)",
     .apply = [](Configuration& c, Text text) { c.server.storage.stripe_count = parse_stripe_count(text); }},
    {.name = "hint",
     .value = "KEY=VALUE",
     .scopes = scope::server | scope::per_job | scope::examined,
     .help = "An MPI-IO hint; may be repeated",
     .apply = add_hints},
    {.name = "file",
     .value = "RULE",
     .scopes = scope::server,
     .help =
         "How new files are stored, by name: {match=\"*.h0.*\", compression=\"deflate:1\"}; may be repeated",
     .apply = [](Configuration& c, Text text) { c.server.file_rules.push_back(parse_file_rule(text)); }},
    {.name = "verify",
     .value = "",
     .scopes = scope::server | scope::examined,
     .help = "Read each write back on another aggregator, and compare",
     .apply = [](Configuration& c, Text text) { c.server.storage.verify = parse_truth(text); }},
    {.name = "summary",
     .value = "",
     .scopes = scope::server,
     .help = "At the end, say where the time went; --summary=false silences run",
     .apply = [](Configuration& c, Text text) { c.server.reports.summary = parse_truth(text); }},
    {.name = "trace",
     .value = "FILE",
     .scopes = scope::server,
     .help = "At the end, write a timeline that Perfetto opens",
     .apply = [](Configuration& c, Text text) { c.server.reports.trace = parse_path(text); }},
    {.name = "trace-memory",
     .value = "SIZE",
     .scopes = scope::server,
     .help = "What each aggregator keeps of the trace; the oldest goes (16MiB)",
     .apply = [](Configuration& c, Text text) { c.server.reports.trace_memory = size_at_least(text, 4096); }},
    {.name = "report",
     .value = "FILE.html",
     .scopes = scope::server,
     .help = "At the end, write a page with the timeline and the load",
     .apply = [](Configuration& c, Text text) { c.server.reports.report = parse_path(text); }},
    {.name = "staging",
     .value = "SIZE",
     .scopes = scope::client | scope::planned | scope::examined,
     .help = "Each client's budget for data not yet sent (64MiB)",
     .apply = [](Configuration& c,
                 Text text) { c.staging = size_at_least(text, proto::limits::least_staging); }},
    {.name = "transport",
     .value = "auto|ipc|tcp|shm",
     .scopes = scope::client,
     .help = "How clients reach the aggregators (auto)",
     .apply = [](Configuration& c, Text text) { c.transport = proto::parse_transport(text); }},
    {.name = "close",
     .value = "background|wait",
     .scopes = scope::client,
     .help = "Whether an unchanged or relinked model's closes and syncs wait for storage (background)",
     .apply = [](Configuration&, Text text) { proto::parse_closing(text); }},
    {.name = "save-decompositions",
     .value = "DIRECTORY",
     .scopes = scope::client,
     .help = "Where clients save each decomposition",
     .apply = [](Configuration& c, Text text) { c.save_decompositions = parse_path(text); }},
};

}  // namespace

std::span<const Setting> all_settings() {
  return table;
}

std::string Setting::variable() const {
  std::string spelt = "MILLRACE_";
  for (const unsigned char letter : name) {
    spelt += static_cast<char>(letter == '-' ? '_' : std::toupper(letter));
  }
  return spelt;
}

void Configuration::set(const Setting& setting, const std::string& text, const std::string& source) {
  proto::in_context(source, [&] { setting.apply(*this, text); });
  given.push_back({.setting = &setting, .text = text, .source = source});
}

bool Configuration::was_given(std::string_view name) const {
  return std::ranges::any_of(given, [&](const Given& each) { return each.setting->name == name; });
}

void Configuration::choose(std::string_view name, const std::string& text, const std::string& source) {
  if (!was_given(name)) {
    set(*std::ranges::find(table, name, &Setting::name), text, source);
  }
}

void apply_environment(Configuration& configuration, Scopes scopes) {
  for (const Setting& setting : table) {
    // Rules have no variable: job scripts may use MILLRACE_FILE for a purpose of their own.
    const char* text = setting.name == "file" ? nullptr : std::getenv(setting.variable().c_str());
    if ((setting.scopes & scopes) != 0 && text != nullptr && *text != '\0') {
      configuration.set(setting, text, setting.variable());
    }
  }
}

std::uint32_t parse_count(std::string_view text, std::uint64_t least, std::uint64_t most) {
  const std::int64_t number = number_from<std::int64_t>(trimmed(text)).value_or(-1);
  if (number < static_cast<std::int64_t>(least) || number > static_cast<std::int64_t>(most)) {
    fail(ErrorCode::invalid, "'", text, "' is not a whole number from ", least, " to ", most);
  }
  return static_cast<std::uint32_t>(number);
}

double parse_fraction(std::string_view text) {
  const double number = number_from<double>(trimmed(text)).value_or(-1);
  if (!(number >= 0 && number <= 1)) {
    fail(ErrorCode::invalid, "'", text, "' is not a fraction from 0 to 1");
  }
  return number;
}

// The size is limited because MPI-IO takes it as an int.
std::uint64_t parse_stripe_size(const std::string& text) {
  const std::uint64_t size = proto::parse_size(text);
  if (size > (1U << 30)) {
    fail(ErrorCode::invalid, "'", text, "' is above the maximum of 1 GiB");
  }
  return size;
}

std::uint32_t parse_stripe_count(const std::string& text) {
  const std::int64_t count = number_from<std::int64_t>(trimmed(text)).value_or(-2);
  if (count < -1 || count > UINT16_MAX) {
    fail(ErrorCode::invalid, "'", text, "' is not a whole number from 0 to ", UINT16_MAX,
         ", or -1 for all targets");
  }
  return count == -1 ? server::all_targets : static_cast<std::uint32_t>(count);
}

std::chrono::milliseconds parse_positive_duration(const std::string& text) {
  const std::chrono::milliseconds duration = proto::parse_duration(text);
  if (duration.count() == 0) {
    fail(ErrorCode::invalid, "'", text, "' is below the minimum of 1ms");
  }
  return duration;
}

std::filesystem::path parse_path(std::string_view text) {
  if (text.empty() || text.size() > proto::limits::path_bytes) {
    fail(ErrorCode::invalid, "a path has from 1 to ", proto::limits::path_bytes, " bytes, not ", text.size());
  }
  return text;
}

}  // namespace millrace::launch
