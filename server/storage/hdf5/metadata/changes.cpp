#include "server/storage/hdf5/metadata/changes.hpp"

#include <algorithm>

#include "proto/base/errors.hpp"
#include "proto/model/elements.hpp"
#include "proto/model/names.hpp"
#include "server/storage/hdf5/geometry/room.hpp"
#include "server/storage/hdf5/library/conventions.hpp"
#include "server/storage/hdf5/library/types.hpp"

namespace millrace::server::hdf5 {
namespace {

using proto::checked_product;
using proto::checked_sum;
using proto::Schema;
using proto::Variable;
using proto::VariableId;

// Generous sizes of HDF5's own structures.
constexpr std::uint64_t object_bytes = 4096;
constexpr std::uint64_t attribute_bytes = 256;
constexpr std::uint64_t string_bytes = 48;

std::string dataset_path(const Schema& schema, const Variable& variable) {
  if (is_coordinate(schema, variable) || !schema.find_dimension(variable.name)) {
    return path_of(variable.name);
  }
  std::string path = path_of(variable.name);
  return path.insert(path.rfind('/') + 1, non_coordinate_prefix);
}

StoredVariable plan_variable(const Schema& schema, VariableId id, std::uint32_t aggregators,
                             Alignment alignment) {
  const Variable& variable = schema[id];
  StoredVariable stored{
      .name = variable.name,
      .path = dataset_path(schema, variable),
      .chunks = completed_chunks(schema, id, aggregators, alignment),
      .encoding = variable.encoding,
      .fill = proto::fill_value(variable),
      .attributes = {.outlines = outlines_of(attributes_to_store(variable)), .revision = variable.revision}};
  for (const proto::DimensionId dimension : variable.dimensions) {
    stored.extent.push_back(schema[dimension].unlimited ? 0 : schema[dimension].length);
    stored.limit.push_back(schema[dimension].unlimited ? H5S_UNLIMITED : schema[dimension].length);
  }
  stored.uses_our_codec = variable.encoding.compression.codec != Codec::none && !variable.dimensions.empty();
  if (stored.chunks.empty() && (stored.uses_our_codec || proto::element_count(stored.extent) == 0)) {
    stored.chunks = default_chunks(schema, id, aggregators, alignment);
  }
  stored.plain = !stored.uses_our_codec && variable.type != Type::string;
  stored.stored_as_in_memory = stored.plain;
  stored.sparse = stored.plain && !stored.chunks.empty();
  stored.preallocated = stored.plain && stored.chunks.empty();
  stored.fills_itself = !stored.preallocated;
  return stored;
}

std::uint64_t bytes_of(const std::vector<proto::Attribute>& attributes) {
  std::uint64_t bytes = object_bytes;
  for (const proto::Attribute& attribute : attributes) {
    bytes += attribute_bytes + 2 * (attribute.name.size() + attribute.bytes.size());
    if (attribute.type == Type::string) {
      bytes += string_bytes * proto::count_elements(Type::string, attribute.bytes);
    }
  }
  return bytes;
}

std::uint64_t initial_bytes(const StoredVariable& stored, Type type, Alignment alignment) {
  if (!stored.chunks.empty()) {
    StoredVariable empty{.extent = proto::Shape(stored.extent.size()),
                         .limit = stored.limit,
                         .chunks = stored.chunks,
                         .sparse = stored.sparse};
    return growth_bytes(empty, type, stored.extent, alignment);
  }
  return checked_product(proto::element_count(stored.extent), stored_size(type));
}

void plan_variables(const Schema& schema, const Catalog& catalog, std::uint32_t aggregators,
                    Alignment alignment, Changes& changes) {
  for (std::size_t v = 0; v < schema.variables().size(); ++v) {
    const Variable& variable = schema.variables()[v];
    const StoredVariable* old = v < catalog.variables.size() ? &catalog.variables[v] : nullptr;
    const bool revised = old == nullptr || old->attributes.revision != variable.revision;
    if (old == nullptr ||
        (revised && (old->encoding != variable.encoding || old->fill != proto::fill_value(variable)))) {
      const StoredVariable& stored = changes.created[v] =
          plan_variable(schema, static_cast<VariableId>(v), aggregators, alignment);
      changes.bytes = checked_sum(changes.bytes, initial_bytes(stored, variable.type, alignment));
    } else if (revised) {
      changes.revised_variables.push_back(v);
    }
    if (revised) {
      changes.bytes += bytes_of(variable.attributes);
    }
  }
}

void plan_new_dimensions(const Schema& schema, const Catalog& catalog, Changes& changes) {
  auto& dimensions = changes.dimensions = catalog.dimensions;
  int number = dimensions.empty() ? 0 : std::ranges::max(dimensions, {}, &StoredDimension::number).number + 1;
  while (dimensions.size() < schema.dimensions().size()) {
    changes.new_scales.insert(dimensions.size());
    dimensions.push_back({.scale = Scale::placeholder, .number = number++});
  }
}

// The scale is made anew, and the variables that use the dimension are attached to it.
void replace_scale(Changes& changes, std::size_t d) {
  changes.new_scales.insert(d);
  changes.dimensions[d].scale = Scale::placeholder;
  changes.dimensions[d].stale = true;
}

void note_use_of_dimensions(const Variable& variable, Changes& changes) {
  for (const proto::DimensionId id : variable.dimensions) {
    changes.dimensions[index_of(id)].stale = true;
    if (changes.dimensions[index_of(id)].scale == Scale::none) {
      replace_scale(changes, index_of(id));
    }
  }
}

void plan_renaming(const Schema& schema, const Catalog& catalog, Changes& changes) {
  const auto is_renamed = [&](std::size_t d) {
    return catalog.dimensions[d].name != schema.dimensions()[d].name;
  };
  for (std::size_t d = 0; d < catalog.dimensions.size(); ++d) {
    if (is_renamed(d)) {
      replace_scale(changes, d);
    }
  }
  for (std::size_t v = 0; v < catalog.variables.size(); ++v) {
    const Variable& variable = schema.variables()[v];
    const std::string& old_name = catalog.variables[v].name;
    if (variable.dimensions.empty()) {
      continue;
    }
    const std::size_t d = index_of(variable.dimensions.front());
    if (old_name == variable.name && !is_renamed(d)) {
      continue;
    }
    const bool was_scale =
        catalog.dimensions[d].scale == Scale::coordinate && catalog.dimensions[d].name == old_name;
    const bool is_scale = is_coordinate(schema, variable);
    if (was_scale || is_scale) {
      replace_scale(changes, d);
      note_use_of_dimensions(variable, changes);
    }
    if (was_scale && !changes.created.contains(v)) {
      changes.former_coordinates.insert(v);
    }
    if (is_scale && !changes.created.contains(v)) {
      changes.new_coordinates.insert(v);
    }
  }
}

void plan_scales(const Schema& schema, const Catalog& catalog, Changes& changes) {
  for (const auto& [v, stored] : changes.created) {
    const Variable& variable = schema.variables()[v];
    note_use_of_dimensions(variable, changes);
    if (is_coordinate(schema, variable)) {
      changes.new_scales.insert(index_of(variable.dimensions.front()));
    }
  }
  for (const std::size_t d : changes.new_scales) {
    const auto namesake = schema.find_variable(schema.dimensions()[d].name);
    const bool has_coordinate = namesake && is_coordinate(schema, schema[*namesake]);
    changes.dimensions[d].scale = has_coordinate ? Scale::coordinate : Scale::placeholder;
    changes.dimensions[d].name = schema.dimensions()[d].name;
    changes.bytes += object_bytes + attribute_bytes * catalog.variables.size();
  }
}

void plan_paths(const Schema& schema, const Catalog& catalog, Changes& changes) {
  for (std::size_t v = 0; v < catalog.variables.size(); ++v) {
    const Variable& variable = schema.variables()[v];
    const StoredVariable& stored = catalog.variables[v];
    if (changes.created.contains(v) || (stored.name == variable.name && changes.new_scales.empty())) {
      continue;
    }
    if (std::string path = dataset_path(schema, variable); path != stored.path) {
      changes.moved[v] = std::move(path);
      changes.bytes += object_bytes;
    }
  }
}

}  // namespace

std::vector<proto::Attribute> attributes_to_store(const Variable& variable) {
  std::vector<proto::Attribute> attributes = variable.attributes;
  if (const std::int32_t bits = variable.encoding.keep_bits; bits != 0) {
    const proto::Attribute mark{.name = keep_bits_attribute,
                                .type = Type::int32,
                                .bytes = std::string(reinterpret_cast<const char*>(&bits), sizeof bits)};
    const auto present = std::ranges::find(attributes, mark.name, &proto::Attribute::name);
    if (present == attributes.end()) {
      attributes.push_back(mark);
    } else {
      *present = mark;
    }
  }
  return attributes;
}

Changes plan_changes(const Schema& schema, const Catalog& catalog, std::uint32_t aggregators,
                     Alignment alignment) {
  Changes changes;
  plan_variables(schema, catalog, aggregators, alignment, changes);
  plan_new_dimensions(schema, catalog, changes);
  plan_renaming(schema, catalog, changes);
  plan_scales(schema, catalog, changes);
  plan_paths(schema, catalog, changes);
  for (std::size_t g = 0; g < schema.groups().size(); ++g) {
    if (g >= catalog.groups.size() || catalog.groups[g].revision != schema.groups()[g].revision) {
      changes.revised_groups.push_back(g);
      changes.bytes += bytes_of(schema.groups()[g].attributes);
    }
  }
  return changes;
}

void record_changes(Changes changes, const Schema& schema, Catalog& catalog) {
  catalog.dimensions = std::move(changes.dimensions);
  for (StoredDimension& dimension : catalog.dimensions) {
    dimension.numbered = dimension.numbered || (dimension.scale != Scale::none && changes.changes_links());
  }
  catalog.groups.resize(schema.groups().size());
  for (const std::size_t g : changes.revised_groups) {
    catalog.groups[g].outlines = outlines_of(schema.groups()[g].attributes);
    catalog.groups[g].revision = schema.groups()[g].revision;
  }
  catalog.variables.resize(schema.variables().size());
  for (const std::size_t v : changes.revised_variables) {
    catalog.variables[v].attributes.outlines = outlines_of(attributes_to_store(schema.variables()[v]));
    catalog.variables[v].attributes.revision = schema.variables()[v].revision;
  }
  for (auto& [v, path] : changes.moved) {
    catalog.variables[v].name = schema.variables()[v].name;
    catalog.variables[v].path = std::move(path);
  }
  for (const std::size_t v : changes.former_coordinates) {
    catalog.variables[v].attached = true;
  }
  for (auto& [v, stored] : changes.created) {
    catalog.variables[v] = std::move(stored);
  }
}

}  // namespace millrace::server::hdf5
