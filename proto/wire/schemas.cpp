#include "proto/wire/conversions.hpp"

namespace millrace::proto {
namespace {

void store(const Attribute& attribute, wire::Attribute* out) {
  out->set_name(attribute.name);
  out->set_type(number_of(attribute.type));
  out->set_values(attribute.bytes);
}

Attribute load(const wire::Attribute& in) {
  const Type type = type_from(in.type());
  const std::string& values = in.values();
  if (type == Type::string ? !values.empty() && values.back() != '\0' : values.size() % size_of(type) != 0) {
    malformed("an attribute ends within a value");
  }
  return {in.name(), type, values};
}

template <class Wire>
void store_attributes(const std::vector<Attribute>& attributes, Wire* out) {
  for (const Attribute& attribute : attributes) {
    store(attribute, out->add_attributes());
  }
}

template <class Wire>
std::vector<Attribute> load_attributes(const Wire& in) {
  std::vector<Attribute> attributes;
  for (const wire::Attribute& attribute : in.attributes()) {
    attributes.push_back(load(attribute));
  }
  return attributes;
}

void store(const Dimension& dimension, wire::Dimension* out) {
  out->set_name(dimension.name);
  out->set_length(dimension.length);
  out->set_unlimited(dimension.unlimited);
}

Dimension load(const wire::Dimension& in) {
  return {in.name(), in.length(), in.unlimited()};
}

void store(const Encoding& encoding, wire::Encoding* out) {
  proto::store(encoding.chunks, out->mutable_chunks());
  out->set_codec(number_of(encoding.compression.codec));
  out->set_level(encoding.compression.level);
  out->set_shuffle(encoding.compression.shuffle);
  out->set_keep_bits(encoding.keep_bits);
}

Encoding load(const wire::Encoding& in) {
  return {proto::load(in.chunks()),
          {enum_from(in.codec(), Codec::zstd), in.level(), in.shuffle()},
          in.keep_bits()};
}

void store(const Variable& variable, wire::Variable* out) {
  out->set_name(variable.name);
  out->set_type(number_of(variable.type));
  for (const DimensionId dimension : variable.dimensions) {
    out->add_dimensions(number_of(dimension));
  }
  store(variable.encoding, out->mutable_encoding());
  store_attributes(variable.attributes, out);
  out->set_unsupported(variable.unsupported);
  out->set_written(variable.written);
}

Variable load(const wire::Variable& in) {
  Variable variable{in.name(),           type_from(in.type()), {},          load(in.encoding()),
                    load_attributes(in), in.unsupported(),     in.written()};
  for (const std::uint32_t dimension : in.dimensions()) {
    variable.dimensions.push_back(DimensionId{dimension});
  }
  return variable;
}

void store_owner(const Owner& owner, wire::Define* out) {
  out->set_owner(std::visit([](auto id) { return number_of(id); }, owner));
  out->set_of_variable(std::holds_alternative<VariableId>(owner));
}

}  // namespace

void store(const Definition& definition, wire::Define* out) {
  std::visit(Overloaded{[&](const AddGroup& group) { out->set_add_group(group.name); },
                        [&](const Dimension& added) { store(added, out->mutable_add_dimension()); },
                        [&](const Variable& added) { store(added, out->mutable_add_variable()); },
                        [&](const SetAttribute& change) {
                          store_owner(change.owner, out);
                          store(change.attribute, out->mutable_set_attribute());
                        },
                        [&](const RemoveAttribute& change) {
                          store_owner(change.owner, out);
                          out->set_remove_attribute(change.name);
                        },
                        [&](const SetEncoding& change) {
                          store_owner(change.variable, out);
                          store(change.encoding, out->mutable_set_encoding());
                        }},
             definition);
}

Definition load_definition(const wire::Define& in) {
  const Owner owner = in.of_variable() ? Owner(VariableId{in.owner()}) : Owner(GroupId{in.owner()});
  switch (in.definition_case()) {
    case wire::Define::kAddGroup:
      return AddGroup{in.add_group()};
    case wire::Define::kAddDimension:
      return load(in.add_dimension());
    case wire::Define::kAddVariable:
      return load(in.add_variable());
    case wire::Define::kSetAttribute:
      return SetAttribute{owner, load(in.set_attribute())};
    case wire::Define::kRemoveAttribute:
      return RemoveAttribute{owner, in.remove_attribute()};
    case wire::Define::kSetEncoding:
      return SetEncoding{VariableId{in.owner()}, load(in.set_encoding())};
    default:
      malformed("an unknown definition");
  }
}

std::string encode(const Schema& schema) {
  wire::Schema out;
  out.set_format(number_of(schema.format()));
  for (const Group& group : schema.groups()) {
    wire::Group* stored = out.add_groups();
    stored->set_name(group.name);
    store_attributes(group.attributes, stored);
  }
  for (const Dimension& dimension : schema.dimensions()) {
    store(dimension, out.add_dimensions());
  }
  for (const Variable& variable : schema.variables()) {
    store(variable, out.add_variables());
  }
  return out.SerializeAsString();
}

Schema decode_schema(std::string_view bytes) {
  const auto in = parse<wire::Schema>(bytes);
  std::vector<Group> groups;
  std::vector<Dimension> dimensions;
  std::vector<Variable> variables;
  for (const wire::Group& group : in.groups()) {
    groups.push_back({group.name(), load_attributes(group)});
  }
  for (const wire::Dimension& dimension : in.dimensions()) {
    dimensions.push_back(load(dimension));
  }
  for (const wire::Variable& variable : in.variables()) {
    variables.push_back(load(variable));
  }
  return {enum_from(in.format(), Format::netcdf4), std::move(groups), std::move(dimensions),
          std::move(variables)};
}

}  // namespace millrace::proto
