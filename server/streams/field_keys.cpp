#include "server/streams/field_keys.hpp"

#include <set>

#include "proto/base/limits.hpp"
#include "proto/model/elements.hpp"
#include "proto/model/rules/format_rules.hpp"
#include "proto/streams/calendar.hpp"

namespace millrace::server {
namespace {

using namespace proto;

Type type_in(const toml::node& node) {
  constexpr std::array<std::string_view, 5> names{"float", "double", "byte", "short", "int"};
  return parse_type(names.at(choose(text_in(node), names, "type of a stream")));
}

Operation operation_in(const toml::node& node) {
  return parse_operation(text_in(node));
}

std::vector<double> level_values_in(const toml::node& node) {
  std::vector<double> values = numbers_in(node);
  if (values.size() > limits::stream_levels + 1) {
    fail(ErrorCode::invalid, "they are beyond the limit of ", limits::stream_levels, " levels");
  }
  if (std::ranges::adjacent_find(values, std::greater_equal()) != values.end() &&
      std::ranges::adjacent_find(values, std::less_equal()) != values.end()) {
    fail(ErrorCode::invalid, "the numbers must only rise or only fall, with none twice");
  }
  return values;
}

void check_levels(const Levels& levels) {
  const bool is_conservative = levels.method == Levels::Method::conservative;
  for (const auto& [key, is_missing] : {std::pair{"along", levels.along.empty()},
                                        {"name", levels.name.empty()},
                                        {"by", !is_conservative && levels.by.empty()},
                                        {"thickness", is_conservative && levels.thickness.empty()},
                                        {is_conservative ? "edges" : "values", levels.values.empty()}}) {
    if (is_missing) {
      fail(ErrorCode::invalid, "the key '", key, "' is missing");
    }
  }
  if (!is_conservative && !levels.thickness.empty()) {
    fail(ErrorCode::invalid,
         "only the method conservative takes a thickness, with `edges` in place of `values`");
  }
  if (levels.count() == 0 || levels.count() > limits::stream_levels) {
    fail(ErrorCode::invalid, "there must be 1 to ", limits::stream_levels, " levels, and one more of edges");
  }
  if (levels.method == Levels::Method::log && std::ranges::min(levels.values) <= 0) {
    fail(ErrorCode::invalid, "the method log needs values above 0");
  }
}

// The keys that the table leaves out stay as they are in `levels`.
Levels read_levels(const TableReader& outer, Levels levels) {
  const TableReader keys =
      outer.inner(outer.node("levels"),
                  R"(levels = { along = "lev", by = "P", name = "plev", values = [85000.0, 50000.0] })",
                  {"along", "by", "thickness", "name", "values", "edges", "method", "attrs"});
  levels.line = outer.line("levels");
  const bool had_edges = levels.method == Levels::Method::conservative;
  const bool has_edges = keys.has("edges") || (had_edges && !keys.has("values"));
  if (has_edges != had_edges) {
    levels.method = has_edges ? Levels::Method::conservative : Levels::Method::linear;
    levels.by.clear();
    levels.thickness.clear();
  }
  keys.read("along", levels.along, name_in);
  keys.read("by", levels.by,
            [](const toml::node& node) { return node.value_exact<bool>() == false ? "" : name_in(node); });
  keys.read("thickness", levels.thickness, name_in);
  keys.read("name", levels.name, name_in);
  keys.read("attrs", levels.attributes, attributes_in);
  keys.read(has_edges ? "edges" : "values", levels.values, level_values_in);
  keys.read("method", levels.method, [](auto& node) {
    return static_cast<Levels::Method>(choose(text_in(node), level_method_names, "known method"));
  });
  if ((levels.method == Levels::Method::conservative) != has_edges || (has_edges && keys.has("values"))) {
    keys.refuse(outer.node("levels"),
                "levels: the method conservative takes `edges`, and the others `values`");
  }
  outer.parse_at(outer.node("levels"), "levels", [&](auto&) { check_levels(levels); });
  return levels;
}

// Returns their place among the stream's.
std::uint32_t add_levels(StreamDefinition& stream, Levels levels) {
  for (std::uint32_t i = 0; i < stream.levels.size(); ++i) {
    const Levels& other = stream.levels[i];
    if (other.name == levels.name && (other.values != levels.values || other.count() != levels.count() ||
                                      other.attributes != levels.attributes)) {
      fail(ErrorCode::invalid, stream.place(levels.line), ": the levels at line ", other.line, " are named '",
           levels.name, "' too, and have other values or attributes; give each a `name` of its own");
    }
    if (other.name == levels.name && canonical_text(other) == canonical_text(levels)) {
      return i;
    }
  }
  stream.levels.push_back(std::move(levels));
  return static_cast<std::uint32_t>(stream.levels.size() - 1);
}

// The keys that a stream sets for all its fields, and that a field may set for itself.
void read_inherited_keys(const TableReader& keys, StreamDefinition& stream, StreamVariable& variable) {
  keys.read("operation", variable.operation, operation_in);
  keys.read("type", variable.type, type_in);
  keys.read("keep-bits", variable.keep_bits,
            [](auto& node) { return static_cast<int>(integer_in(node, 0, 52)); });
  keys.read("optional", variable.optional, truth_in);
  const auto is_off = [&](std::string_view key) { return keys.node(key).value_exact<bool>() == false; };
  if (is_off("levels")) {
    variable.levels.reset();
  } else if (keys.has("levels")) {
    variable.levels =
        add_levels(stream, read_levels(keys, variable.levels ? stream.levels[*variable.levels] : Levels()));
  }
  if (is_off("of")) {
    variable.of.reset();
  } else if (keys.has("of")) {
    const TableReader of = keys.inner(keys.node("of"), R"(of = { operation = "maximum", every = "1 day" })",
                                      {"operation", "every"});
    variable.of = InnerStatistic();
    of.require("operation", variable.of->operation, operation_in);
    of.require("every", variable.of->every, period_in);
  }
}

std::vector<ScalarCoordinate> scalars_in(const toml::node& node) {
  constexpr std::string_view example = R"(, such as { height = { value = 2.0, units = "m" } })";
  if (!node.is_table()) {
    fail(ErrorCode::invalid, "the value must be a table", example);
  }
  std::vector<ScalarCoordinate> scalars;
  for (const auto& [name, entry] : *node.as_table()) {
    const toml::node* const value = entry.is_table() ? entry.as_table()->get("value") : &entry;
    if (value == nullptr || !(value->is_number() || !value->value_or(std::string()).empty())) {
      fail(ErrorCode::invalid, "'", name.str(), "' needs one number or a text as its value", example);
    }
    ScalarCoordinate& scalar =
        scalars.emplace_back(ScalarCoordinate{.value = attribute_in(name.str(), *value)});
    if (value->is_number()) {
      scalar.value.type = Type::float64;
      scalar.value.bytes = *number_as(Type::float64, number_in(*value));
    }
    if (entry.is_table()) {
      scalar.attributes = attributes_in(entry);
      if (const toml::node* const bounds = entry.as_table()->get("bounds");
          bounds != nullptr && numbers_in(*bounds).size() != 2) {
        fail(ErrorCode::invalid, "the bounds of '", name.str(), "' must be two numbers");
      }
      std::erase_if(scalar.attributes, [](const Attribute& each) { return each.name == "value"; });
    }
  }
  return scalars;
}

StreamVariable read_variable(const TableReader& outer, const toml::node& entry, StreamDefinition& stream,
                             StreamVariable variable) {
  variable.line = entry.source().begin.line;
  if (entry.is_table()) {
    const TableReader keys = outer.inner(entry, "",
                                         {"name", "from", "operation", "weight", "type", "keep-bits",
                                          "levels", "of", "scalars", "attrs", "optional"});
    keys.require("name", variable.name, name_in);
    keys.read("from", variable.from, name_in);
    keys.read("weight", variable.weight, name_in);
    keys.read("scalars", variable.scalars, scalars_in);
    keys.read("attrs", variable.attributes, attributes_in);
    read_inherited_keys(keys, stream, variable);
  } else {
    variable.name = outer.parse_at(entry, "fields", name_in);
  }
  if (variable.type && variable.type != Type::float32 && variable.type != Type::float64) {
    variable.keep_bits = 0;
  }
  variable.from = variable.from.empty() ? variable.name : variable.from;
  return variable;
}

// Whether every end of an outer window is the end of an inner one, in any calendar.
bool divides(const Period& inner, const Period& outer) {
  constexpr std::int64_t day = 86400 * second_us;
  if (inner.unit == outer.unit) {
    return inner.unit != Period::Unit::once && outer.count % inner.count == 0;
  }
  return inner.unit == Period::Unit::microseconds && outer.unit == Period::Unit::months &&
         day % inner.count == 0;
}

void check_variable(const StreamDefinition& stream, const StreamVariable& variable) {
  const bool is_instant = variable.operation == Operation::instant;
  if (!is_instant && (stream.once() || stream.initial)) {
    fail(ErrorCode::invalid, "'", variable.name, "' is a ", name_of(variable.operation), ", but ",
         stream.once() ? "every = \"once\"" : "initial = true", " needs the operation instant");
  }
  if (!variable.weight.empty() && variable.first_operation() != Operation::mean &&
      !measures_spread(variable.first_operation())) {
    fail(ErrorCode::invalid, "'", variable.name,
         "' has a weight, which only mean and variance take, and standard-deviation");
  }
  if (variable.of && is_instant) {
    fail(ErrorCode::invalid, "'", variable.name, "' is an instant, but `of` needs a statistic, such as mean");
  }
  if (variable.of && !divides(variable.of->every, stream.every)) {
    fail(ErrorCode::invalid, "'", variable.name, "' is taken of windows of \"", variable.of->every.text,
         "\", which do not divide the stream's windows of \"", stream.every.text, "\"");
  }
  check_encoding_fits(Schema(stream.format),
                      {.name = variable.name, .type = variable.type.value_or(Type::float32)},
                      {.keep_bits = variable.keep_bits});
}

}  // namespace

void read_variables(const TableReader& keys, StreamDefinition& stream) {
  StreamVariable inherited{.operation = stream.once() ? Operation::instant : Operation::mean};
  read_inherited_keys(keys, stream, inherited);
  const toml::array* entries = keys.node("fields").as_array();
  if (entries == nullptr || entries->empty()) {
    keys.refuse(keys.node("fields"), "a stream needs a list of fields, such as fields = [\"T\", \"S\"]");
  }
  std::set<std::string> names;
  for (const toml::node& entry : *entries) {
    const StreamVariable& variable =
        stream.variables.emplace_back(read_variable(keys, entry, stream, inherited));
    const bool is_new = names.insert(variable.name).second;
    if (!is_new) {
      keys.refuse(entry, "the stream has '", variable.name,
                  "' twice; give one of them another name, with `from`");
    }
    stream.at_line(variable.line, [&] { check_variable(stream, variable); });
  }
}

}  // namespace millrace::server
