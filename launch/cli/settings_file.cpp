#include <toml++/toml.h>

#include <algorithm>
#include <iomanip>

#include "launch/cli/input_file.hpp"
#include "launch/cli/settings.hpp"
#include "proto/base/errors.hpp"

namespace millrace::launch {
namespace {

using proto::concat;
using proto::fail;

constexpr std::uint64_t most_bytes = 1U << 20;

toml::table parse_toml(const std::filesystem::path& path) {
  const std::string text = read_bytes(path, "settings file", most_bytes + 1);
  if (text.size() > most_bytes) {
    fail(ErrorCode::invalid, "the settings file '", path.string(), "' is larger than 1 MiB");
  }
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    fail(ErrorCode::invalid, path.string(), ", line ", error.source().begin.line,
         ": this is not TOML in UTF-8: ", error.description());
  }
}

const Setting& setting_named(std::string_view key, const std::string& place) {
  std::string names;
  for (const Setting& setting : all_settings()) {
    if (setting.name == key) {
      return setting;
    }
    names += (names.empty() ? "" : ", ") + setting.name;
  }
  fail(ErrorCode::invalid, place, ": '", key, "' is not a setting; choose from ", names);
}

std::string text_of(const toml::node& node, const std::string& source) {
  if (const auto* text = node.as_string()) {
    return text->get();
  }
  if (const auto* integer = node.as_integer()) {
    return std::to_string(integer->get());
  }
  if (const auto* real = node.as_floating_point()) {
    return concat(std::setprecision(15), real->get());
  }
  if (const auto* truth = node.as_boolean()) {
    return truth->get() ? "true" : "false";
  }
  fail(ErrorCode::invalid, source, ": the value must be one string, number or boolean");
}

// Hints come as a list of "key=value", or as a table.
std::vector<std::string> hints_of(const toml::node& node, const std::string& source) {
  std::vector<std::string> hints;
  if (const auto* list = node.as_array()) {
    for (const toml::node& hint : *list) {
      hints.push_back(text_of(hint, source));
    }
  } else if (const auto* table = node.as_table()) {
    for (const auto& [key, value] : *table) {
      // TOML puts a key at the end of a file into the last table, so this may be a misplaced setting.
      if (std::ranges::find(all_settings(), key.str(), &Setting::name) != all_settings().end()) {
        fail(ErrorCode::invalid, source, ": '", key.str(), "' is a setting, and belongs above [hint]");
      }
      hints.push_back(concat(key.str(), "=", text_of(value, source)));
    }
  } else {
    hints.push_back(text_of(node, source));
  }
  return hints;
}

}  // namespace

void apply_file(Configuration& configuration, const std::filesystem::path& path) {
  const toml::table file = parse_toml(path);
  for (const auto& [key, value] : file) {
    const std::string place = concat(path.string(), ", line ", key.source().begin.line);
    const Setting& setting = setting_named(key.str(), place);
    const std::string source = concat(place, ": ", setting.name);
    for (const std::string& text :
         setting.name == "hint" ? hints_of(value, source) : std::vector{text_of(value, source)}) {
      configuration.set(setting, text, source);
    }
  }
}

}  // namespace millrace::launch
