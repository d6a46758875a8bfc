// Settings in TOML: a settings file, and the [[file]] rules in it.
#include <algorithm>
#include <iomanip>

#include "launch/cli/input_file.hpp"
#include "launch/cli/settings.hpp"
#include "proto/base/spelling.hpp"
#include "proto/model/rules/format_rules.hpp"
#include "server/system/toml_text.hpp"

namespace millrace::launch {
namespace {

using proto::concat;
using proto::fail;

const Setting& setting_named(std::string_view key, const std::string& place) {
  const auto found = std::ranges::find(all_settings(), key, &Setting::name);
  if (found == all_settings().end()) {
    fail(ErrorCode::invalid, place, ": '", key, "' is not a setting; choose from ",
         proto::joined(all_settings(), ", ", &Setting::name));
  }
  return *found;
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

std::vector<std::string> texts_of(const toml::node& node, const std::string& source) {
  return node.is_table() ? std::vector{text_of(node, source)} : hints_of(node, source);
}

void read_rule_key(server::FileRule& rule, const std::string& key, const toml::node& value) {
  const std::vector<std::string> known{"match",  "format",      "compression", "keep-bits",
                                       "except", "stripe-size", "stripe-count"};
  if (std::ranges::count(known, key) == 0) {
    const bool is_setting = std::ranges::count(all_settings(), key, &Setting::name) > 0;
    fail(ErrorCode::invalid, "'", key, "' is not a key of a rule",
         is_setting ? "; as a setting it belongs above the first [[file]]" : proto::suggest(key, known));
  }
  if (key == "except") {
    rule.except = texts_of(value, key);
    return;
  }
  const std::string text = text_of(value, key);
  proto::in_context(key, [&] {
    if (key == "match") {
      rule.match = parse_path(text);
    } else if (key == "format") {
      rule.format = proto::parse_format(text);
    } else if (key == "compression") {
      rule.compression = proto::parse_compression(text);
      proto::check_encoding_fits(proto::Schema(Format::netcdf4), {.name = "of the rule"},
                                 {.compression = *rule.compression});
    } else if (key == "keep-bits") {
      rule.keep_bits = static_cast<int>(parse_count(text, 1, 52));
    } else if (key == "stripe-size") {
      rule.stripe_size = parse_stripe_size(text);
    } else {
      rule.stripe_count = parse_stripe_count(text);
    }
  });
}

// Each rule becomes the text of an inline table, as which it can be passed to other processes.
void apply_rules(Configuration& configuration, const Setting& setting, const toml::node& rules,
                 const std::string& file) {
  if (!rules.is_array_of_tables()) {
    fail(ErrorCode::invalid, file, ", line ", rules.source().begin.line,
         ": each rule begins with the line [[file]], with double brackets");
  }
  for (const toml::node& entry : *rules.as_array()) {
    toml::table rule = *entry.as_table();
    rule.is_inline(true);
    std::ostringstream text;
    text << toml::toml_formatter(rule, toml::format_flags::allow_unicode_strings);
    configuration.set(setting, text.str(), concat(file, ", line ", entry.source().begin.line, ": [[file]]"));
  }
}

}  // namespace

server::FileRule parse_file_rule(const std::string& text) {
  const toml::table parsed = server::parse_toml("rule = " + text, "rule", "the rule");
  const toml::table* table = parsed["rule"].as_table();
  if (table == nullptr || !table->contains("match")) {
    fail(ErrorCode::invalid,
         "a rule needs the key match, as in {match = \"*.h0.*.nc\", compression = \"deflate:1\"}");
  }
  server::FileRule rule;
  for (const auto& [key, value] : *table) {
    read_rule_key(rule, std::string(key.str()), value);
  }
  if (rule.needs_netcdf4() && rule.format && !is_netcdf4(*rule.format)) {
    fail(ErrorCode::invalid, "compression and keep-bits need netcdf4, not ", proto::name_of(*rule.format));
  }
  return rule;
}

void apply_file(Configuration& configuration, const std::filesystem::path& path) {
  const toml::table file = server::parse_toml(read_bytes(path, "settings file", server::most_toml_bytes + 1),
                                              "settings file", path);
  for (const auto& [key, value] : file) {
    const std::string place = concat(path.string(), ", line ", key.source().begin.line);
    const Setting& setting = setting_named(key.str(), place);
    if (setting.name == "file") {
      apply_rules(configuration, setting, value, path);
      continue;
    }
    const std::string source = concat(place, ": ", setting.name);
    for (const std::string& text :
         setting.name == "hint" ? hints_of(value, source) : std::vector{text_of(value, source)}) {
      configuration.set(setting, text, source);
    }
  }
}

}  // namespace millrace::launch
