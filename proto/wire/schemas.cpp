#include <endian.h>

#include <utility>

#include "proto/wire/conversions.hpp"

namespace millrace::proto {
namespace {

// The values of a schema's attributes lie apart from its message, which saves copying them twice. A
// definition, for which these are null, carries its own.
using ValuesToStore = std::vector<std::string_view>;
using ValuesToLoad = std::string_view;

void store(const Attribute& attribute, wire::Attribute* out, ValuesToStore* apart = nullptr) {
  out->set_name(attribute.name);
  out->set_type(number_of(attribute.type));
  if (apart != nullptr) {
    out->set_bytes_apart(attribute.bytes.size());
    apart->push_back(attribute.bytes);
  } else {
    out->set_values(attribute.bytes);
  }
}

std::string_view take_prefix(std::string_view& bytes, std::uint64_t count) {
  if (count > bytes.size()) {
    malformed("a schema is cut short");
  }
  return std::exchange(bytes, bytes.substr(count)).substr(0, count);
}

Attribute load(const wire::Attribute& in, ValuesToLoad* apart = nullptr) {
  const Type type = type_from(in.type());
  const std::string_view values = apart != nullptr ? take_prefix(*apart, in.bytes_apart()) : in.values();
  if (type == Type::string ? !values.empty() && values.back() != '\0' : values.size() % size_of(type) != 0) {
    malformed("an attribute ends within a value");
  }
  return {.name = in.name(), .type = type, .bytes = std::string(values)};
}

template <class Wire>
void store_attributes(const std::vector<Attribute>& attributes, Wire* out, ValuesToStore* apart) {
  for (const Attribute& attribute : attributes) {
    store(attribute, out->add_attributes(), apart);
  }
}

template <class Wire>
std::vector<Attribute> load_attributes(const Wire& in, ValuesToLoad* apart) {
  std::vector<Attribute> attributes;
  for (const wire::Attribute& attribute : in.attributes()) {
    attributes.push_back(load(attribute, apart));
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

void store(const Variable& variable, wire::Variable* out, ValuesToStore* apart = nullptr) {
  out->set_name(variable.name);
  out->set_type(number_of(variable.type));
  for (const DimensionId dimension : variable.dimensions) {
    out->add_dimensions(number_of(dimension));
  }
  store(variable.encoding, out->mutable_encoding());
  store_attributes(variable.attributes, out, apart);
  out->set_unsupported(variable.unsupported);
  out->set_written(variable.written);
}

Variable load(const wire::Variable& in, ValuesToLoad* apart = nullptr) {
  Variable variable{in.name(),           type_from(in.type()),       {},
                    load(in.encoding()), load_attributes(in, apart), in.unsupported(),
                    in.written()};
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
                        },
                        [&](const RenameDimension& change) {
                          out->set_owner(number_of(change.dimension));
                          out->set_rename_dimension(change.name);
                        },
                        [&](const RenameVariable& change) {
                          store_owner(change.variable, out);
                          out->set_rename_variable(change.name);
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
    case wire::Define::kRenameDimension:
      return RenameDimension{.dimension = DimensionId{in.owner()}, .name = in.rename_dimension()};
    case wire::Define::kRenameVariable:
      return RenameVariable{.variable = VariableId{in.owner()}, .name = in.rename_variable()};
    default:
      malformed("an unknown definition");
  }
}

std::string encode(const Schema& schema) {
  wire::Schema out;
  ValuesToStore values;
  out.set_format(number_of(schema.format()));
  for (const Group& group : schema.groups()) {
    wire::Group* stored = out.add_groups();
    stored->set_name(group.name);
    store_attributes(group.attributes, stored, &values);
  }
  for (const Dimension& dimension : schema.dimensions()) {
    store(dimension, out.add_dimensions());
  }
  for (const Variable& variable : schema.variables()) {
    store(variable, out.add_variables(), &values);
  }
  const std::uint64_t length = htole64(out.ByteSizeLong());
  std::string bytes(reinterpret_cast<const char*>(&length), sizeof length);
  out.AppendToString(&bytes);
  std::size_t total = bytes.size();
  for (const std::string_view each : values) {
    total += each.size();
  }
  bytes.reserve(total);
  for (const std::string_view each : values) {
    bytes += each;
  }
  return bytes;
}

Schema decode_schema(std::string_view bytes) {
  std::uint64_t length = 0;
  take_prefix(bytes, sizeof length).copy(reinterpret_cast<char*>(&length), sizeof length);
  const auto in = parse<wire::Schema>(take_prefix(bytes, le64toh(length)));
  std::vector<Group> groups;
  std::vector<Dimension> dimensions;
  std::vector<Variable> variables;
  for (const wire::Group& group : in.groups()) {
    groups.push_back({group.name(), load_attributes(group, &bytes)});
  }
  for (const wire::Dimension& dimension : in.dimensions()) {
    dimensions.push_back(load(dimension));
  }
  for (const wire::Variable& variable : in.variables()) {
    variables.push_back(load(variable, &bytes));
  }
  return {enum_from(in.format(), Format::netcdf4), std::move(groups), std::move(dimensions),
          std::move(variables)};
}

}  // namespace millrace::proto
