#include "launch/tools/ranks/output_schema.hpp"

#include "clientlib/core/internal.hpp"
#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"
#include "proto/model/cf.hpp"
#include "proto/model/elements.hpp"

namespace millrace::launch {
namespace {

std::vector<proto::Attribute> attributes_of(const Attributes& owner) {
  std::vector<proto::Attribute> attributes;
  for (const std::string& name : owner.attribute_names()) {
    const Value value = owner.attribute(name);
    attributes.push_back({.name = name, .type = value.type(), .bytes = value.bytes()});
  }
  return attributes;
}

void set_attributes(Attributes& owner, const std::vector<proto::Attribute>& attributes) {
  for (const proto::Attribute& attribute : attributes) {
    const std::size_t count = proto::count_elements(attribute.type, attribute.bytes);
    const Value value = attribute.type == Type::string
                            ? Value(proto::split_strings(attribute.bytes))
                            : Value(Input(attribute.type, attribute.bytes.data(), count));
    detail::Internal::copy_attribute(owner, attribute.name, value);
  }
}

proto::Variable definition_of(const Variable& variable) {
  const Extents chunks = variable.chunks();
  proto::Variable result{.name = variable.name(),
                         .type = variable.type(),
                         .encoding = {.chunks = proto::Shape(chunks.begin(), chunks.end()),
                                      .compression = variable.compression()},
                         .attributes = attributes_of(variable)};
  for (const Dimension& dimension : variable.dimensions()) {
    result.dimensions.push_back(static_cast<proto::DimensionId>(dimension.id()));
  }
  return result;
}

}  // namespace

std::uint64_t record_count(const proto::Schema& schema, std::size_t variable) {
  const proto::VariableId id = variable_id(variable);
  return schema.has_records(id) ? schema[schema[id].dimensions.front()].length : 1;
}

std::uint64_t variable_bytes(const proto::Schema& schema, std::size_t variable) {
  const proto::VariableId id = variable_id(variable);
  return proto::checked_product(proto::element_count(schema.shape(id)), size_of(schema[id].type));
}

std::uint64_t total_bytes(const proto::Schema& schema) {
  std::uint64_t total = 0;
  for (std::size_t variable = 0; variable < schema.variables().size(); ++variable) {
    total = proto::checked_sum(total, variable_bytes(schema, variable));
  }
  return total;
}

std::vector<Array> arrays_of(const proto::Schema& schema) {
  std::vector<Array> arrays;
  for (std::size_t variable = 0; variable < schema.variables().size(); ++variable) {
    const proto::VariableId id = variable_id(variable);
    const bool numeric = schema[id].type != Type::string && schema[id].type != Type::text;
    arrays.push_back(
        {.shape = schema.record_shape(id), .decomposable = numeric && !schema.has_inner_unlimited(id)});
  }
  return arrays;
}

proto::Schema read_schema(const std::filesystem::path& path, Service& service,
                          std::vector<std::string>& left_out) {
  Format format{};
  std::vector<proto::Group> groups;
  std::vector<proto::Dimension> dimensions;
  std::vector<proto::Variable> variables;
  service.inspect(path, [&](const File& file) {
    format = file.format();
    groups.push_back({.attributes = attributes_of(file)});
    for (const Group& group : file.groups()) {
      groups.push_back({.name = group.name(), .attributes = attributes_of(group)});
    }
    for (const Dimension& dimension : file.dimensions()) {
      dimensions.push_back({.name = dimension.name(),
                            .length = static_cast<std::uint64_t>(dimension.length()),
                            .unlimited = dimension.is_unlimited()});
    }
    for (const Variable& variable : file.variables()) {
      if (variable.unsupported().empty()) {
        variables.push_back(definition_of(variable));
      } else {
        left_out.push_back(proto::concat("the variable '", variable.name(), "', whose type (",
                                         variable.unsupported(), ") is not supported"));
      }
    }
  });
  return {format, std::move(groups), std::move(dimensions), std::move(variables)};
}

proto::Schema bare_schema(const proto::Schema& schema) {
  proto::Schema bare(schema.format());
  for (const proto::Group& group : std::span(schema.groups()).subspan(1)) {
    bare.apply(proto::AddGroup{group.name});
  }
  for (proto::Dimension dimension : schema.dimensions()) {
    dimension.length = dimension.unlimited ? 0 : dimension.length;
    bare.apply(dimension);
  }
  for (proto::Variable variable : schema.variables()) {
    variable.attributes.clear();
    variable.encoding.chunks.clear();
    bare.apply(variable);
  }
  return bare;
}

std::vector<Variable> define(File& file, const proto::Schema& schema) {
  set_attributes(file, schema[proto::GroupId::root].attributes);
  for (const proto::Group& wanted : std::span(schema.groups()).subspan(1)) {
    Group group = file.add_group(wanted.name);
    set_attributes(group, wanted.attributes);
  }
  std::vector<Dimension> dimensions;
  for (const proto::Dimension& wanted : schema.dimensions()) {
    if (wanted.unlimited) {
      dimensions.push_back(file.add_dimension(wanted.name, unlimited));
    } else {
      dimensions.push_back(file.add_dimension(wanted.name, static_cast<std::int64_t>(wanted.length)));
    }
  }
  std::vector<Variable> variables;
  for (const proto::Variable& wanted : schema.variables()) {
    std::vector<Dimension> own;
    for (const proto::DimensionId dimension : wanted.dimensions) {
      own.push_back(dimensions[proto::index_of(dimension)]);
    }
    const VariableOptions options{.chunks = wanted.encoding.chunks,
                                  .compression = wanted.encoding.compression,
                                  .keep_bits = wanted.encoding.keep_bits};
    variables.push_back(file.add_variable(wanted.name, wanted.type, own, options));
    set_attributes(variables.back(), wanted.attributes);
  }
  return variables;
}

std::vector<Option> encoding_options(Encoding& encoding) {
  using Text = const std::string&;
  return {
      {.name = "--format",
       .value = "cdf1|cdf2|cdf5|netcdf4|netcdf4-classic",
       .help = "The format to write",
       .take = [&encoding](Text text) { encoding.format = proto::parse_format(text); }},
      {.name = "--compression",
       .value = "none|deflate[:LEVEL]|zstd[:LEVEL]",
       .help = "Implies netcdf4",
       .take = [&encoding](Text text) { encoding.compression = proto::parse_compression(text); }},
      {.name = "--keep-bits",
       .value = "N",
       .help = "Round fields to N mantissa bits, which loses precision; implies netcdf4",
       .take = [&encoding](Text text) { encoding.keep_bits = static_cast<int>(parse_count(text, 0, 52)); }}};
}

void apply_encoding(proto::Schema& schema, const Encoding& encoding) {
  const bool compressed = encoding.compression.value_or(Compression{}).codec != Codec::none;
  const bool filtered = compressed || encoding.keep_bits > 0;
  const Format format =
      encoding.format.value_or(filtered && !is_netcdf4(schema.format()) ? Format::netcdf4 : schema.format());
  if (filtered && !is_netcdf4(format)) {
    proto::fail(ErrorCode::invalid, compressed ? "--compression" : "--keep-bits", " needs netcdf4, not ",
                proto::name_of(format));
  }
  const proto::Coordinates coordinates(schema);
  std::vector<proto::Variable> variables = schema.variables();
  for (proto::Variable& variable : variables) {
    if (!is_netcdf4(format) || variable.dimensions.empty() || variable.type == Type::string) {
      variable.encoding = {};
      continue;
    }
    variable.encoding.compression = encoding.compression.value_or(variable.encoding.compression);
    variable.encoding.keep_bits = bits_to_keep(variable, encoding.keep_bits, coordinates);
  }
  schema = proto::Schema(format, schema.groups(), schema.dimensions(), std::move(variables));
  bare_schema(schema);  // runs the client library's checks before any data is made or any file is created
}

}  // namespace millrace::launch
