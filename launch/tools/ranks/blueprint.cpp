#include "launch/tools/ranks/blueprint.hpp"

#include <algorithm>
#include <set>

#include "clientlib/core/internal.hpp"
#include "launch/cli/text.hpp"
#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"

namespace millrace::launch {
namespace {

Blueprint::AttributeList attributes_of(const Attributes& owner) {
  Blueprint::AttributeList attributes;
  for (const std::string& name : owner.attribute_names()) {
    attributes.emplace_back(name, owner.attribute(name));
  }
  return attributes;
}

void set_attributes(Attributes& owner, const Blueprint::AttributeList& attributes) {
  for (const auto& [name, value] : attributes) {
    detail::Internal::copy_attribute(owner, name, value);
  }
}

Blueprint::Variable blueprint_of(const Variable& variable) {
  Blueprint::Variable result{.name = variable.name(),
                             .type = variable.type(),
                             .options = {.chunks = variable.chunks(), .compression = variable.compression()},
                             .attributes = attributes_of(variable)};
  for (const Dimension& dimension : variable.dimensions()) {
    result.dimensions.push_back(dimension.id());
  }
  return result;
}

std::string without_groups(const std::string& path) {
  return path.substr(path.rfind('/') + 1);
}

// The variables that CF's attributes name as coordinates of others.
std::set<std::string> coordinates_in(const Blueprint& blueprint) {
  std::set<std::string> names;
  for (const Blueprint::Variable& variable : blueprint.variables) {
    for (const auto& [name, value] : variable.attributes) {
      const bool refers =
          name == "coordinates" || name == "bounds" || name == "climatology" || name == "formula_terms";
      if (refers && (value.type() == Type::text || value.type() == Type::string)) {
        for (const std::string& word : split(value.bytes(), std::string_view(" ,\t\n\0", 5))) {
          names.insert(without_groups(word));
        }
      }
    }
  }
  return names;
}

// Whether a mark of `wanted` bits would claim more than the values have, or contradict another method's.
bool is_quantised(const Blueprint::Variable& variable, int wanted) {
  return std::ranges::any_of(variable.attributes, [&](const auto& attribute) {
    const auto& [name, value] = attribute;
    const bool finer = name == "_QuantizeBitRoundNumberOfSignificantBits" && value.type() == Type::int32 &&
                       value.count() == 1 && value.template as<std::int32_t>().front() > wanted;
    return name.starts_with("_Quantize") && !finer;
  });
}

// Rounding is for fields: a coordinate that lost its bits would put them in the wrong place.
int bits_to_keep(const Blueprint::Variable& variable, int wanted, const std::set<std::string>& coordinates) {
  const int mantissa = variable.type == Type::float64 ? 52 : variable.type == Type::float32 ? 23 : 0;
  const bool field = variable.dimensions.size() > 1 && !coordinates.contains(without_groups(variable.name));
  return field && wanted <= mantissa && !is_quantised(variable, wanted) ? wanted : 0;
}

}  // namespace

proto::Shape Blueprint::shape(const Variable& variable) const {
  proto::Shape lengths;
  for (const std::size_t dimension : variable.dimensions) {
    lengths.push_back(dimensions[dimension].length);
  }
  return lengths;
}

bool Blueprint::has_records(const Variable& variable) const {
  return !variable.dimensions.empty() && dimensions[variable.dimensions.front()].unlimited;
}

std::uint64_t Blueprint::records(const Variable& variable) const {
  return has_records(variable) ? dimensions[variable.dimensions.front()].length : 1;
}

std::uint64_t Blueprint::bytes(const Variable& variable) const {
  return proto::checked_product(proto::element_count(shape(variable)), size_of(variable.type));
}

std::uint64_t Blueprint::bytes() const {
  std::uint64_t total = 0;
  for (const Variable& variable : variables) {
    total = proto::checked_sum(total, bytes(variable));
  }
  return total;
}

std::vector<Array> Blueprint::arrays() const {
  std::vector<Array> result;
  for (const Variable& variable : variables) {
    Array array{.decomposable = variable.type != Type::string && variable.type != Type::text};
    for (std::size_t at = has_records(variable) ? 1 : 0; at < variable.dimensions.size(); ++at) {
      const Dimension& dimension = dimensions[variable.dimensions[at]];
      array.shape.push_back(dimension.length);
      array.decomposable = array.decomposable && !dimension.unlimited;
    }
    result.push_back(std::move(array));
  }
  return result;
}

Blueprint blueprint_of(const File& file) {
  Blueprint blueprint{.format = file.format(), .attributes = attributes_of(file)};
  for (const Group& group : file.groups()) {
    blueprint.groups.push_back({.name = group.name(), .attributes = attributes_of(group)});
  }
  for (const Dimension& dimension : file.dimensions()) {
    blueprint.dimensions.push_back({.name = dimension.name(),
                                    .length = static_cast<std::uint64_t>(dimension.length()),
                                    .unlimited = dimension.is_unlimited()});
  }
  for (const Variable& variable : file.variables()) {
    if (variable.unsupported().empty()) {
      blueprint.variables.push_back(blueprint_of(variable));
    } else {
      blueprint.left_out.push_back(proto::concat("the variable '", variable.name(), "', whose type (",
                                                 variable.unsupported(), ") is not supported"));
    }
  }
  return blueprint;
}

proto::Schema schema_of(const Blueprint& blueprint) {
  proto::Schema schema(blueprint.format);
  for (const Blueprint::Group& group : blueprint.groups) {
    schema.apply(proto::AddGroup{group.name});
  }
  for (const Blueprint::Dimension& dimension : blueprint.dimensions) {
    schema.apply(proto::Dimension{.name = dimension.name,
                                  .length = dimension.unlimited ? 0 : dimension.length,
                                  .unlimited = dimension.unlimited});
  }
  for (const Blueprint::Variable& variable : blueprint.variables) {
    proto::Variable definition{
        .name = variable.name,
        .type = variable.type,
        .encoding = {.compression = variable.options.compression, .keep_bits = variable.options.keep_bits}};
    for (const std::size_t dimension : variable.dimensions) {
      definition.dimensions.push_back(static_cast<proto::DimensionId>(dimension));
    }
    schema.apply(definition);
  }
  return schema;
}

Blueprint read_blueprint(const std::filesystem::path& path, Service& service) {
  Blueprint blueprint;
  service.inspect(path, [&](const File& file) { blueprint = blueprint_of(file); });
  return blueprint;
}

std::vector<Variable> define(File& file, const Blueprint& blueprint) {
  set_attributes(file, blueprint.attributes);
  for (const Blueprint::Group& wanted : blueprint.groups) {
    Group group = file.add_group(wanted.name);
    set_attributes(group, wanted.attributes);
  }
  std::vector<Dimension> dimensions;
  for (const Blueprint::Dimension& wanted : blueprint.dimensions) {
    dimensions.push_back(wanted.unlimited
                             ? file.add_dimension(wanted.name, unlimited)
                             : file.add_dimension(wanted.name, static_cast<std::int64_t>(wanted.length)));
  }
  std::vector<Variable> variables;
  for (const Blueprint::Variable& wanted : blueprint.variables) {
    std::vector<Dimension> own;
    for (const std::size_t dimension : wanted.dimensions) {
      own.push_back(dimensions[dimension]);
    }
    variables.push_back(file.add_variable(wanted.name, wanted.type, own, wanted.options));
    set_attributes(variables.back(), wanted.attributes);
  }
  return variables;
}

std::vector<Option> encoding_options(Encoding& encoding) {
  using Text = const std::string&;
  return {
      {.name = "--format",
       .value = "cdf1|cdf2|cdf5|netcdf4",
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

void apply_encoding(Blueprint& blueprint, const Encoding& encoding) {
  const bool compressed = encoding.compression.value_or(Compression{}).codec != Codec::none;
  const bool filtered = compressed || encoding.keep_bits > 0;
  blueprint.format = encoding.format.value_or(filtered ? Format::netcdf4 : blueprint.format);
  if (filtered && blueprint.format != Format::netcdf4) {
    proto::fail(ErrorCode::invalid, compressed ? "--compression" : "--keep-bits", " needs netcdf4, not ",
                proto::name_of(blueprint.format));
  }
  const std::set<std::string> coordinates = coordinates_in(blueprint);
  for (Blueprint::Variable& variable : blueprint.variables) {
    if (blueprint.format != Format::netcdf4 || variable.dimensions.empty() || variable.type == Type::string) {
      variable.options = {};
      continue;
    }
    variable.options.compression = encoding.compression.value_or(variable.options.compression);
    variable.options.keep_bits = bits_to_keep(variable, encoding.keep_bits, coordinates);
  }
  schema_of(blueprint);  // the client library's own checks, before any data is made or any file is begun
}

}  // namespace millrace::launch
