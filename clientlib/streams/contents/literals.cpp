#include "clientlib/streams/contents/literals.hpp"

#include <algorithm>

#include "proto/model/cf.hpp"

namespace millrace::client {
namespace {

void add_literal(FileContents& contents, const proto::Variable& variable, std::string bytes) {
  contents.schema.apply(variable);
  contents.literals.push_back(
      {.id = *contents.schema.find_variable(variable.name), .bytes = std::move(bytes)});
}

std::string bytes_of_doubles(const std::vector<double>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(double)};
}

proto::DimensionId text_dimension(proto::Schema& schema, std::size_t length) {
  return proto::require_dimension(schema, proto::concat("strlen", length), length);
}

// Bounds are given as numbers, and stored as a variable.
void add_scalar(FileContents& contents, proto::Variable variable, const std::string& value) {
  if (const std::vector<double> bounds = proto::numbers_of(variable.attributes, "bounds"); !bounds.empty()) {
    const std::string name = variable.name + "_bnds";
    proto::set_attribute(variable.attributes, proto::text_attribute("bounds", name));
    add_literal(contents,
                {.name = name, .dimensions = {proto::require_dimension(contents.schema, "nbnd", 2)}},
                bytes_of_doubles(bounds));
  }
  add_literal(contents, variable, value);
}

std::vector<proto::Attribute> level_attributes(const proto::Levels& levels, const ModelVariables& model) {
  const ModelVariable& giver = *model.find(levels.by.empty() ? levels.thickness : levels.by);
  std::vector attributes{proto::text_attribute("axis", "Z")};
  for (const std::string_view name : {"units", "standard_name", "long_name", "positive"}) {
    const proto::Attribute* const given = proto::find_attribute(giver.attributes, name);
    if (given != nullptr && (name == "units" || !levels.by.empty())) {
      attributes.push_back(*given);
    }
  }
  if (levels.by.empty()) {
    attributes.push_back(proto::text_attribute("positive", "down"));
  }
  for (const proto::Attribute& attribute : levels.attributes) {
    proto::set_attribute(attributes, attribute);
  }
  return attributes;
}

}  // namespace

void define_levels(FileContents& contents, const proto::Levels& levels, const ModelVariables& model) {
  proto::Schema& schema = contents.schema;
  const std::vector<proto::Attribute> attributes = level_attributes(levels, model);
  for (const FileContents::Literal& each : contents.literals) {
    if (const proto::Variable& known = schema[each.id];
        known.name == levels.name && !known.dimensions.empty()) {
      if (proto::text_of(known.attributes, "units") != proto::text_of(attributes, "units")) {
        proto::fail(ErrorCode::invalid, "other levels are named '", levels.name,
                    "' too, and have other units; give each a `name` of its own");
      }
      return;
    }
  }
  const proto::DimensionId dimension = proto::require_dimension(schema, levels.name, levels.count());
  proto::Variable coordinate{.name = levels.name, .dimensions = {dimension}, .attributes = attributes};
  if (levels.method != proto::Levels::Method::conservative) {
    add_literal(contents, coordinate, bytes_of_doubles(levels.values));
    return;
  }
  std::vector<double> centres;
  std::vector<double> bounds;
  for (std::size_t i = 0; i < levels.count(); ++i) {
    centres.push_back((levels.values[i] + levels.values[i + 1]) / 2);
    bounds.insert(bounds.end(), {levels.values[i], levels.values[i + 1]});
  }
  proto::set_attribute(coordinate.attributes, proto::text_attribute("bounds", levels.name + "_bnds"));
  add_literal(contents, coordinate, bytes_of_doubles(centres));
  add_literal(
      contents,
      {.name = levels.name + "_bnds", .dimensions = {dimension, proto::require_dimension(schema, "nbnd", 2)}},
      bytes_of_doubles(bounds));
}

std::map<std::string, std::vector<std::string>> define_scalars(FileContents& contents,
                                                               const proto::StreamDefinition& stream,
                                                               std::span<const OutputVariable> outputs) {
  std::map<std::string, const proto::ScalarCoordinate*> common;  // null where the fields differ
  for (const OutputVariable& output : outputs) {
    for (const proto::ScalarCoordinate& scalar : output.definition.scalars) {
      const proto::ScalarCoordinate*& known = common.try_emplace(scalar.value.name, &scalar).first->second;
      known = known != nullptr && *known == scalar ? known : nullptr;
    }
  }
  std::map<std::string, std::vector<std::string>> names;
  for (const OutputVariable& output : outputs) {
    for (const proto::ScalarCoordinate& scalar : output.definition.scalars) {
      const proto::ScalarCoordinate* const first = common.at(scalar.value.name);
      proto::Variable variable{
          .name = scalar.value.name + (first == nullptr ? "_" + output.definition.name : ""),
          .type = scalar.value.type,
          .attributes = scalar.attributes};
      names[output.definition.name].push_back(variable.name);
      if (variable.type == Type::text) {
        variable.dimensions = {text_dimension(contents.schema, scalar.value.bytes.size())};
      }
      if (first == nullptr || first == &scalar) {
        stream.at_line(output.definition.line, [&] { add_scalar(contents, variable, scalar.value.bytes); });
      }
    }
  }
  return names;
}

void define_stations(FileContents& contents, const std::vector<proto::Point>& points) {
  std::size_t longest = 0;
  for (const proto::Point& point : points) {
    longest = std::max(longest, point.name.size());
  }
  std::string names;
  for (const proto::Point& point : points) {
    names += point.name + std::string(longest - point.name.size(), '\0');
  }
  add_literal(contents,
              {.name = std::string(station_names),
               .type = Type::text,
               .dimensions = {proto::require_dimension(contents.schema, std::string(station_dimension),
                                                       points.size()),
                              text_dimension(contents.schema, longest)},
               .attributes = {proto::text_attribute("cf_role", "timeseries_id"),
                              proto::text_attribute("_Encoding", "utf-8")}},
              names);
}

}  // namespace millrace::client
