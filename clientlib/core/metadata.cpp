// Attributes, dimensions, groups, and what can be asked or set about a variable.
#include "clientlib/core/internal.hpp"
#include "clientlib/core/states.hpp"
#include "proto/base/spelling.hpp"
#include "proto/model/cf.hpp"
#include "proto/model/elements.hpp"
#include "proto/model/names.hpp"

namespace millrace {
namespace {

using proto::DimensionId;
using proto::VariableId;

proto::Owner owner_of(std::uint32_t id, bool of_variable) {
  return of_variable ? proto::Owner(VariableId{id}) : proto::Owner(proto::GroupId{id});
}

Value value_of(Type type, const std::string& bytes) {
  return type == Type::string ? Value(proto::split_strings(bytes))
                              : Value(Input(type, bytes.data(), bytes.size() / size_of(type)));
}

template <class Change>
void change_encoding(detail::FileState& file, std::uint32_t id, Change change) {
  proto::Encoding encoding = file.schema[VariableId{id}].encoding;
  file.with_error_context([&] { change(encoding); });
  file.define(proto::SetEncoding{.variable = VariableId{id}, .encoding = encoding});
}

}  // namespace

proto::Attribute detail::attribute_from(std::string_view name, const Value& value,
                                        const proto::Variable* variable) {
  proto::Attribute attribute{.name = proto::normalised(name), .type = value.type(), .bytes = value.bytes()};
  if (variable == nullptr || attribute.name != proto::fill_attribute) {
    return attribute;
  }
  attribute.type = variable->type;
  try {
    if (variable->type == Type::string) {
      attribute.bytes = proto::join_strings(value.strings());
    } else if (value.type() != variable->type) {
      attribute.bytes.assign(value.count() * size_of(variable->type), '\0');
      value.copy_to({variable->type, attribute.bytes.data(), value.count()});
    }
  } catch (const Error& error) {
    throw proto::within("the _FillValue of variable '" + variable->name + "'", error);
  }
  if (proto::count_elements(attribute.type, attribute.bytes) != 1) {
    proto::fail(ErrorCode::invalid, "the _FillValue of variable '", variable->name, "' must be one ",
                proto::name_of(variable->type));
  }
  return attribute;
}

const proto::Schema& detail::Internal::schema_of(const File& file) {
  return state_of(file).schema;
}

void detail::Internal::define_like(File& target, const proto::Schema& schema) {
  FileState& file = state_of(target);
  const auto normalised = [&](const std::string& name) {
    return file.with_error_context([&] { return proto::normalised(name); });
  };
  const auto copy_attributes = [&](const proto::Owner& owner,
                                   const std::vector<proto::Attribute>& attributes) {
    for (const proto::Attribute& attribute : attributes) {
      file.define(proto::SetAttribute{.owner = owner, .attribute = attribute});
    }
  };
  for (std::uint32_t id = 0; id < schema.groups().size(); ++id) {
    if (id > 0) {
      file.define(proto::AddGroup{normalised(schema.groups()[id].name)});
    }
    copy_attributes(proto::GroupId{id}, schema.groups()[id].attributes);
  }
  for (const proto::Dimension& each : schema.dimensions()) {
    file.define(proto::Dimension{.name = normalised(each.name),
                                 .length = each.unlimited ? 0 : each.length,
                                 .unlimited = each.unlimited});
  }
  for (std::uint32_t id = 0; id < schema.variables().size(); ++id) {
    const proto::Variable& each = schema.variables()[id];
    file.define(proto::Variable{.name = normalised(each.name),
                                .type = each.type,
                                .dimensions = each.dimensions,
                                .encoding = each.encoding});
    std::vector<proto::Attribute> attributes = each.attributes;
    if (const std::string fill = proto::fill_value(each); fill != proto::default_fill(each.type)) {
      proto::set_attribute(attributes,
                           {.name = std::string(proto::fill_attribute), .type = each.type, .bytes = fill});
    }
    copy_attributes(VariableId{id}, attributes);
  }
}

void detail::Internal::rename(const Dimension& dimension, std::string_view name) {
  FileState& file = *dimension.file_;
  file.define(
      proto::RenameDimension{.dimension = DimensionId{dimension.id_},
                             .name = file.with_error_context([&] { return proto::normalised_path(name); })});
}

void detail::Internal::rename(const Variable& variable, std::string_view name) {
  FileState& file = *variable.file_;
  file.define(
      proto::RenameVariable{.variable = VariableId{variable.id_},
                            .name = file.with_error_context([&] { return proto::normalised_path(name); })});
}

void Attributes::set_attribute(std::string_view name, const Value& value) {
  const proto::Variable* variable = of_variable_ ? &file_->schema[VariableId{id_}] : nullptr;
  file_->define(proto::SetAttribute{
      .owner = owner_of(id_, of_variable_),
      .attribute = file_->with_error_context([&] { return detail::attribute_from(name, value, variable); })});
}

void Attributes::remove_attribute(std::string_view name) {
  file_->define(
      proto::RemoveAttribute{.owner = owner_of(id_, of_variable_), .name = proto::normalised(name)});
}

std::vector<std::string> Attributes::attribute_names() const {
  std::vector<std::string> names;
  for (const proto::Attribute& attribute : file_->schema.attributes(owner_of(id_, of_variable_))) {
    names.push_back(attribute.name);
  }
  return names;
}

bool Attributes::has_attribute(std::string_view name) const {
  return file_->schema.attribute(owner_of(id_, of_variable_), proto::normalised(name)) != nullptr;
}

Value Attributes::attribute(std::string_view name) const {
  const proto::Attribute* found =
      file_->schema.attribute(owner_of(id_, of_variable_), proto::normalised(name));
  if (found == nullptr) {
    const std::string where =
        of_variable_ ? " of variable '" + file_->schema[VariableId{id_}].name + "'" : "";
    throw file_->locate({ErrorCode::not_found, proto::concat("there is no attribute '", name, "'", where)});
  }
  return value_of(found->type, found->bytes);
}

std::string Dimension::name() const {
  return file_->schema[DimensionId{id_}].name;
}

bool Dimension::is_unlimited() const {
  return file_->schema[DimensionId{id_}].unlimited;
}

std::int64_t Dimension::length() const {
  return static_cast<std::int64_t>(file_->schema[DimensionId{id_}].length);
}

std::string Group::name() const {
  return file_->schema[proto::GroupId{id_}].name;
}

std::string Variable::name() const {
  return file_->schema[VariableId{id_}].name;
}

Type Variable::type() const {
  if (!unsupported().empty()) {
    throw file_->locate(
        {ErrorCode::unsupported,
         "variable '" + name() + "' has a type that Millrace does not support: " + unsupported()});
  }
  return file_->schema[VariableId{id_}].type;
}

std::vector<Dimension> Variable::dimensions() const {
  std::vector<Dimension> dimensions;
  for (const DimensionId dimension : file_->schema[VariableId{id_}].dimensions) {
    dimensions.emplace_back(file_, static_cast<std::uint32_t>(dimension));
  }
  return dimensions;
}

Extents Variable::shape() const {
  return file_->schema.shape(VariableId{id_});
}

bool Variable::has_records() const {
  return file_->schema.has_records(VariableId{id_});
}

Value Variable::fill_value() const {
  return value_of(type(), proto::fill_value(file_->schema[VariableId{id_}]));
}

// The server has chosen the lengths that the model left open. Only it knows them, if the file was opened
// again without waiting.
Extents Variable::chunks() const {
  if (file_->opening) {
    const detail::BlockedTimer blocked(*file_->job, client::CallKind::open);
    file_->take_up_stored_chunks();
  }
  return id_ < file_->stored_chunks.size() ? file_->stored_chunks[id_]
                                           : file_->schema[VariableId{id_}].encoding.chunks;
}

Compression Variable::compression() const {
  return file_->schema[VariableId{id_}].encoding.compression;
}

int Variable::keep_bits() const {
  return file_->schema[VariableId{id_}].encoding.keep_bits;
}

std::string Variable::unsupported() const {
  return file_->schema[VariableId{id_}].unsupported;
}

void Variable::set_chunks(const Extents& chunks) {
  change_encoding(*file_, id_, [&](proto::Encoding& encoding) {
    encoding.chunks = client::to_shape(chunks, "the chunk shape");
  });
}

void Variable::set_compression(Compression compression) {
  detail::check_known(compression.codec, Codec::none, Codec::zstd, "codec");
  change_encoding(*file_, id_, [&](proto::Encoding& encoding) { encoding.compression = compression; });
}

void Variable::set_keep_bits(int keep_bits) {
  change_encoding(*file_, id_, [&](proto::Encoding& encoding) { encoding.keep_bits = keep_bits; });
}

}  // namespace millrace
