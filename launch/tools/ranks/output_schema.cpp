#include "launch/tools/ranks/output_schema.hpp"

#include "clientlib/core/internal.hpp"
#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"
#include "proto/model/cf.hpp"
#include "proto/model/names.hpp"

namespace millrace::launch {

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
  proto::Schema stored(Format::cdf5);
  service.inspect(path, [&](const File& file) { stored = detail::Internal::schema_of(file); });
  const auto normalise_names = [](std::vector<proto::Attribute>& attributes) {
    for (proto::Attribute& attribute : attributes) {
      attribute.name = proto::normalised(attribute.name);
    }
  };
  std::vector<proto::Group> groups = stored.groups();
  for (proto::Group& group : groups) {
    normalise_names(group.attributes);
  }
  std::vector<proto::Variable> variables;
  for (proto::Variable variable : stored.variables()) {
    if (variable.unsupported.empty()) {
      variable.encoding.keep_bits = 0;  // the values are rounded already
      normalise_names(variable.attributes);
      variables.push_back(std::move(variable));
    } else {
      left_out.push_back(proto::concat("the variable '", variable.name, "', whose type (",
                                       variable.unsupported, ") is not supported"));
    }
  }
  return {stored.format(), std::move(groups), stored.dimensions(), std::move(variables)};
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

std::vector<Option> encoding_options(Encoding& encoding) {
  return {value_option("--format", "cdf1|cdf2|cdf5|netcdf4|netcdf4-classic", "The format to write",
                       encoding.format, proto::parse_format),
          value_option("--compression", "none|deflate[:LEVEL]|zstd[:LEVEL]", "Implies netcdf4",
                       encoding.compression, proto::parse_compression),
          value_option("--keep-bits", "N",
                       "Round fields to N mantissa bits, which loses precision; implies netcdf4",
                       encoding.keep_bits,
                       [](const std::string& text) { return static_cast<int>(parse_count(text, 0, 52)); })};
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
