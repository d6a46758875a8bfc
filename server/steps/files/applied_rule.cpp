#include "server/steps/files/applied_rule.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "proto/model/cf.hpp"
#include "proto/model/elements.hpp"

namespace millrace::server {

using namespace proto;

namespace {

bool matches(const std::filesystem::path& glob, const std::filesystem::path& path) {
  if (!glob.has_parent_path()) {
    return ::fnmatch(glob.c_str(), path.filename().c_str(), 0) == 0;
  }
  const std::filesystem::path whole = "*" / glob.lexically_normal();  // an absolute glob stays as it is
  return ::fnmatch(whole.c_str(), path.lexically_normal().c_str(), 0) == 0;
}

}  // namespace

std::optional<AppliedRule> AppliedRule::find(std::span<const FileRule> rules,
                                             const std::filesystem::path& path, FileOptions& options) {
  const auto rule =
      std::ranges::find_if(rules, [&](const FileRule& each) { return matches(each.match, path); });
  if (rule == rules.end() || options.ignore_rules) {
    return std::nullopt;
  }
  options.format = rule->format.value_or(options.format);
  if (rule->needs_netcdf4() && !is_netcdf4(options.format)) {
    options.format = Format::netcdf4;
  }
  options.stripe_size = rule->stripe_size.value_or(options.stripe_size);
  options.stripe_count = rule->stripe_count.value_or(options.stripe_count);
  return AppliedRule(*rule);
}

bool AppliedRule::is_excepted(const Variable& variable) const {
  return std::ranges::any_of(rule_.except, [&](const std::string& glob) {
    return ::fnmatch(glob.c_str(), variable.name.c_str(), 0) == 0;
  });
}

Encoding AppliedRule::changed(Format format, const Variable& variable, Encoding asked) const {
  if (!is_netcdf4(format)) {
    return {};
  }
  if (!variable.dimensions.empty() && variable.type != Type::string) {
    asked.compression = rule_.compression.value_or(asked.compression);
  }
  return asked;
}

Definition AppliedRule::change(const Schema& stored, Definition definition) {
  undecided_ = true;
  if (auto* variable = std::get_if<Variable>(&definition)) {
    asked_bits_[static_cast<VariableId>(stored.variables().size())] = variable->encoding.keep_bits;
    if (!is_netcdf4(stored.format())) {
      drop_encoding(*variable);
    }
    variable->encoding = changed(stored.format(), *variable, variable->encoding);
  } else if (auto* setting = std::get_if<SetEncoding>(&definition)) {
    asked_bits_[setting->variable] = setting->encoding.keep_bits;
    setting->encoding = changed(stored.format(), stored[setting->variable], setting->encoding);
  }
  return definition;
}

std::vector<Definition> AppliedRule::decide_rounding(const Schema& stored) {
  std::vector<Definition> changes;
  if (!undecided_ || !rule_.keep_bits) {
    return changes;
  }
  undecided_ = false;
  const Coordinates coordinates(stored);
  for (std::uint32_t id = 0; id < stored.variables().size(); ++id) {
    const Variable& variable = stored.variables()[id];
    if (variable.written || is_excepted(variable)) {
      continue;
    }
    const int by_rule = bits_to_keep(variable, *rule_.keep_bits, coordinates);
    rounds_ = rounds_ || by_rule > 0;
    Encoding encoding = variable.encoding;
    encoding.keep_bits = by_rule > 0 ? by_rule : asked_bits_[VariableId{id}];
    if (encoding == variable.encoding) {
      continue;
    }
    changes.emplace_back(SetEncoding{.variable = VariableId{id}, .encoding = encoding});
    if (find_attribute(variable.attributes, "quantization_nsb") != nullptr) {
      const Attribute bits{.name = "quantization_nsb",
                           .type = Type::int32,
                           .bytes = *number_as(Type::int32, encoding.keep_bits)};
      changes.emplace_back(SetAttribute{.owner = VariableId{id}, .attribute = bits});
    }
  }
  return changes;
}

}  // namespace millrace::server
