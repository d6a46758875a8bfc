#include "server/streams/table_reader.hpp"

#include <cmath>

#include "proto/base/limits.hpp"
#include "proto/model/cf.hpp"
#include "proto/model/elements.hpp"
#include "proto/model/names.hpp"

namespace millrace::server {

using namespace proto;

std::string text_in(const toml::node& node) {
  if (!node.is_string()) {
    fail(ErrorCode::invalid, "the value must be text in quotes");
  }
  return node.as_string()->get();
}

std::string name_in(const toml::node& node) {
  std::string name = normalised(text_in(node));
  check_name(name);
  return name;
}

std::string path_in(const toml::node& node) {
  std::string path = text_in(node);
  if (path.empty() || path.size() > limits::path_bytes || path.find('\0') != std::string::npos ||
      path.ends_with('/')) {
    fail(ErrorCode::invalid, "the value must be the path of a file, of 1 to ", limits::path_bytes, " bytes");
  }
  return path;
}

std::int64_t integer_in(const toml::node& node, std::int64_t least, std::int64_t most) {
  const std::int64_t number = node.is_number() ? node.value_or(least - 1) : least - 1;
  if (number < least || number > most) {
    fail(ErrorCode::invalid, "the value must be a whole number from ", least, " to ", most);
  }
  return number;
}

double fraction_in(const toml::node& node) {
  const double number = node.is_number() ? node.value_or(-1.0) : -1;
  if (!(number >= 0 && number <= 1)) {
    fail(ErrorCode::invalid, "the value must be a fraction from 0 to 1");
  }
  return number;
}

bool truth_in(const toml::node& node) {
  if (!node.is_boolean()) {
    fail(ErrorCode::invalid, "the value must be true or false");
  }
  return node.as_boolean()->get();
}

double number_in(const toml::node& node) {
  const double number = node.is_number() ? node.value_or(HUGE_VAL) : HUGE_VAL;
  if (!std::isfinite(number)) {
    fail(ErrorCode::invalid, "the value must be a finite number");
  }
  return number;
}

Period period_in(const toml::node& node) {
  return parse_period(text_in(node));
}

std::vector<double> numbers_in(const toml::node& node) {
  if (!node.is_array() || node.as_array()->empty()) {
    fail(ErrorCode::invalid, "the value must be a list of numbers in brackets");
  }
  std::vector<double> numbers;
  for (const toml::node& each : *node.as_array()) {
    numbers.push_back(number_in(each));
  }
  return numbers;
}

// Whole numbers become int, which every format has, unless they are too large for it.
Attribute attribute_in(std::string_view name, const toml::node& node) {
  Attribute attribute = text_attribute(normalised(name), node.value_or(std::string()));
  check_name(attribute.name);
  if (node.is_string()) {
    return attribute;
  }
  if (!node.is_number() && !node.is_array()) {
    fail(ErrorCode::invalid, "'", name, "' must be text in quotes, a number or a list of numbers");
  }
  const std::vector<double> numbers = node.is_array() ? numbers_in(node) : std::vector{number_in(node)};
  const bool are_whole = node.is_array() ? node.is_homogeneous(toml::node_type::integer) : node.is_integer();
  const bool fit = std::ranges::all_of(numbers, [](double each) { return std::abs(each) <= INT32_MAX; });
  attribute.type = are_whole && fit ? Type::int32 : Type::float64;
  for (const double number : numbers) {
    attribute.bytes += *number_as(attribute.type, number);
  }
  return attribute;
}

std::vector<Attribute> attributes_in(const toml::node& node) {
  constexpr std::array<std::string_view, 6> of_values{"missing_value", "scale_factor", "add_offset",
                                                      "valid_range",   "valid_min",    "valid_max"};
  if (!node.is_table()) {
    fail(ErrorCode::invalid, "the value must be a table, such as { long_name = \"Air temperature\" }");
  }
  std::vector<Attribute> attributes;
  for (const auto& [key, value] : *node.as_table()) {
    const std::string_view name = key.str();
    if (name.starts_with('_') || name.starts_with("millrace_") || std::ranges::count(of_values, name) > 0) {
      fail(ErrorCode::invalid, "'", name,
           "' decides how stored values are read, so a stream file cannot set it");
    }
    attributes.push_back(attribute_in(name, value));
  }
  return attributes;
}

}  // namespace millrace::server
