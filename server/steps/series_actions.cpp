#include "server/steps/series_actions.hpp"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "proto/model/elements.hpp"
#include "proto/wire/codec.hpp"
#include "server/steps/files/applied_rule.hpp"
#include "server/steps/job_paths.hpp"
#include "server/storage/displacement.hpp"
#include "server/storage/files/name_cache.hpp"
#include "server/storage/files/side_files.hpp"

namespace millrace::server {
namespace {

using namespace proto;
namespace fs = std::filesystem;

constexpr std::uint64_t most_digested_at_once = 1U << 20;  // elements

// A file beside the one that `path` leads to, as a path from the directory of `path`.
std::string seen_from(const fs::path& path, const fs::path& file) {
  return file.parent_path() == path.parent_path() ? file.filename() : file;
}

// The name of the stream's file that this one belongs to, or else the name itself.
std::string without_side_suffix(const std::string& name) {
  for (const std::string_view suffix : {displaced_suffix, shortened_suffix, constants_suffix}) {
    if (const std::size_t place = name.rfind(suffix); place != std::string::npos) {
      return name.substr(0, place);
    }
  }
  return name;
}

// Reads each directory once, and looks at no file but links and those that a killed run has left.
class SeriesListing {
 public:
  explicit SeriesListing(fs::path root) : root_(std::move(root)) {}

  std::vector<std::string> list(const fs::path& directory, const std::string& pattern) && {
    add_matches(directory, "", pattern);
    return std::move(answer_);
  }

 private:
  using Entries = std::map<std::string, bool>;  // whether each name is a link

  const Entries& entries(const fs::path& directory) {
    const auto [found, is_new] = directories_.try_emplace(directory);
    if (!is_new) {
      return found->second;
    }
    check_confined(directory / "*", root_);
    std::error_code error;
    for (fs::directory_iterator entry(directory, error); !error && entry != fs::directory_iterator();
         entry.increment(error)) {
      std::error_code ignored;
      found->second[entry->path().filename()] = entry->is_symlink(ignored);
    }
    if (error && error != std::errc::no_such_file_or_directory && error != std::errc::not_a_directory) {
      fail_system(error.value(), "list", directory.string());
    }
    return found->second;
  }

  void add_matches(const fs::path& directory, const std::string& prefix, const std::string& pattern) {
    const std::size_t slash = pattern.find('/');
    const std::string first = pattern.substr(0, slash);
    const bool is_last = slash == std::string::npos;
    const auto fits = [&](const std::string& name) { return ::fnmatch(first.c_str(), name.c_str(), 0) == 0; };
    std::set<std::string> names;
    if (!is_last && first.find_first_of("*\\") == std::string::npos) {
      names.insert(first);
    } else {
      for (const auto& [name, is_link] : entries(directory)) {
        names.insert({name, is_last ? without_side_suffix(name) : name});
      }
    }
    for (const std::string& name : names) {
      if (fits(name) && is_last) {
        add_file(directory / name, prefix + name);
      } else if (fits(name)) {
        add_matches(directory / name, concat(prefix, name, "/"), pattern.substr(slash + 1));
      }
    }
  }

  void add_file(const fs::path& path, const std::string& name) {
    const Entries& around = entries(path.parent_path());
    const bool is_link = around.contains(path.filename()) && around.at(path.filename());
    const fs::path file = is_link ? linked_file(path) : path;
    const Entries& beside = entries(file.parent_path());
    const auto has = [&](const fs::path& side) { return beside.contains(side.filename()); };
    const auto has_begun = [&](const fs::path& working) {
      return has(working) || has(partial_path(working));
    };
    if (has_begun(shortened_path(file)) || has_begun(constants_path(file))) {
      answer_.insert(answer_.end(), {name, "interrupted", ""});
    }
    if (has(file)) {
      const bool has_journal = has(journal_path(file)) || has(journal_path(partial_path(file)));
      answer_.insert(answer_.end(), {name, has_journal ? "unfinished" : "finished", ""});
    }
    const std::string stem = concat(file.filename().string(), displaced_suffix);
    for (auto entry = beside.upper_bound(stem); entry != beside.end() && entry->first.starts_with(stem);
         ++entry) {
      if (entry->first.find_first_not_of("0123456789", stem.size()) == std::string::npos) {
        answer_.insert(answer_.end(),
                       {name, "displaced", seen_from(path, file.parent_path() / entry->first)});
      }
    }
  }

  fs::path root_;
  std::map<fs::path, Entries> directories_;
  std::vector<std::string> answer_;
};

int bits_by_rule(const std::vector<FileRule>& rules, const fs::path& path) {
  FileOptions options;
  const std::optional<AppliedRule> rule = AppliedRule::find(rules, path, options);
  return rule ? std::ranges::find(rules, rule->match(), &FileRule::match)->keep_bits.value_or(0) : 0;
}

// Checkpoints hold digests, so this function must not change.
void add_to_digest(std::uint64_t& digest, std::string_view bytes) {
  for (const char byte : bytes) {
    digest = (digest ^ static_cast<unsigned char>(byte)) * 0x100000001b3;  // FNV-1a
  }
}

// Cuts the values into slabs of consecutive elements. Of a record, only the middle one is read.
std::vector<Slab> slabs_to_digest(const Shape& shape, std::optional<std::uint64_t> record) {
  Slab slab = whole_slab(shape);
  if (record) {
    slab.start.front() = *record;
    slab.count.front() = 1;
  }
  std::vector<Slab> slabs{slab};
  for (std::size_t d = 0; element_count(slabs.front().count) > most_digested_at_once; ++d) {
    const std::uint64_t inner = element_count(std::span(shape).subspan(d + 1));
    const std::uint64_t step = std::max<std::uint64_t>(1, most_digested_at_once / inner);
    for (const Slab& whole : std::exchange(slabs, {})) {
      for (std::uint64_t at = 0; at < whole.count[d]; at += step) {
        Slab& part = slabs.emplace_back(whole);
        part.start[d] += at;
        part.count[d] = std::min(step, whole.count[d] - at);
      }
    }
  }
  return record ? std::vector{slabs[slabs.size() / 2]} : slabs;
}

std::string digest_of(CrashSafeFile& file, const std::string& name, std::optional<std::uint64_t> record) {
  const std::optional<VariableId> id = file.schema().find_variable(name);
  if (!id || file.schema().has_records(*id) != record.has_value()) {
    return "0";
  }
  std::uint64_t digest = 0xcbf29ce484222325;
  for (const Slab& slab : slabs_to_digest(file.schema().shape(*id), record)) {
    for (const std::string& values : file.get_slabs(*id, {.bounds = slab, .parts = {{.slab = slab}}})) {
      add_to_digest(digest, values);
    }
  }
  return std::to_string(digest >> 8U | 1U);
}

std::vector<std::string> digests_of(const StepContext& context, const wire::SeriesAction& call) {
  const std::unique_ptr<CrashSafeFile> file = context.storage.open(call.path(), Mode::read, {});
  std::vector<std::string> digests;
  try {
    for (const std::string& name : call.variables()) {
      digests.push_back(digest_of(*file, name, record_of(call)));
    }
  } catch (const Error&) {
    file->abandon();
    throw;
  }
  file->close();
  return digests;
}

std::vector<std::string> displace_named(const fs::path& path) {
  const std::optional<fs::path> displaced = displace(linked_file(path));
  return displaced ? std::vector{seen_from(path, *displaced)} : std::vector<std::string>();
}

// Those that were made only for the name that a file has given up.
void remove_emptied_directories(fs::path directory, const fs::path& new_name) {
  for (; !new_name.string().starts_with((directory / "").string()); directory = directory.parent_path()) {
    const int result = ::rmdir(directory.c_str());
    if (result != 0) {
      return;
    }
  }
}

std::vector<std::string> act_alone(const Settings& settings, const wire::SeriesAction& call) {
  const fs::path path = call.path();
  std::vector<std::string> answer;
  switch (call.how()) {
    case wire::SeriesAction::LIST:
      renew_names(path);
      return SeriesListing(settings.root).list(path.parent_path(), call.argument());
    case wire::SeriesAction::CHECK: {
      const fs::path file = linked_file(path);
      check_displaceable(file);
      return {seen_from(path, shortened_path(file)), seen_from(path, constants_path(file)),
              std::to_string(bits_by_rule(settings.file_rules, path))};
    }
    case wire::SeriesAction::DISPLACE:
      return displace_named(path);
    case wire::SeriesAction::SHORTEN:
      answer = displace_named(path);
      [[fallthrough]];
    case wire::SeriesAction::SETTLE:
      settle_working_files(linked_file(path));
      break;
    case wire::SeriesAction::RENAME:
      make_directories(fs::path(call.argument()).parent_path(),
                       call.has_umask() ? std::optional(call.umask()) : std::nullopt);
      answer = displace_named(call.argument());
      rename_with_journal(path, linked_file(call.argument()));
      remove_emptied_directories(path.parent_path(), call.argument());
      break;
    case wire::SeriesAction::REMOVE:
      remove_side_file(path);
      break;
    default:
      break;
  }
  return answer;
}

}  // namespace

std::string act_on_series(const StepContext& context, const wire::SeriesAction& call) {
  context.check_path(call.path(), call.directory());
  if (call.how() == wire::SeriesAction::RENAME) {
    context.check_path(call.argument(), {});
  }
  std::string answer;
  if (call.how() == wire::SeriesAction::DIGEST) {
    answer = encode(digests_of(context, call));
  } else {
    context.group.on_first([&] { answer = encode(act_alone(context.settings, call)); });
  }
  context.group.broadcast(answer);
  return answer;
}

}  // namespace millrace::server
