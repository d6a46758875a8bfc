#include "server/storage/hdf5/metadata/definitions.hpp"

#include <algorithm>

#include "proto/base/errors.hpp"
#include "proto/model/names.hpp"
#include "server/storage/hdf5/library/conventions.hpp"
#include "server/storage/hdf5/library/types.hpp"
#include "server/storage/hdf5/metadata/inspection.hpp"
#include "server/storage/hdf5/metadata/scales.hpp"

namespace millrace::server::hdf5 {
namespace {

using proto::Schema;
using proto::Variable;

constexpr unsigned creation_order = H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED;

Handle object_properties(hid_t kind) {
  Handle list = property_list(kind);
  check_setting(H5Pset_attr_creation_order(list, creation_order));
  check_setting(H5Pset_obj_track_times(list, false));  // so that equal runs give equal files
  return list;
}

void set_filters(hid_t list, const Compression& compression) {
  if (compression.shuffle) {
    check_setting(H5Pset_shuffle(list));
  }
  const auto level = static_cast<unsigned>(compression.level);
  if (compression.codec == Codec::deflate) {
    check_setting(H5Pset_deflate(list, level));
  } else {
    check_setting(H5Pset_filter(list, zstd_filter, H5Z_FLAG_OPTIONAL, 1, &level));
  }
}

Handle variable_properties(const StoredVariable& stored, Type type, hid_t file_type) {
  Handle list = object_properties(H5P_DATASET_CREATE);
  if (!stored.chunks.empty()) {
    check_setting(H5Pset_chunk(list, static_cast<int>(stored.chunks.size()), sizes(stored.chunks).data()));
  }
  if (stored.uses_our_codec) {
    set_filters(list, stored.encoding.compression);
  }
  const char* fill = stored.fill.c_str();
  check_setting(
      H5Pset_fill_value(list, file_type, type == Type::string ? static_cast<const void*>(&fill) : fill));
  check_setting(H5Pset_fill_time(list, H5D_FILL_TIME_IFSET));
  // HDF5 cannot read an absent chunk of strings without writing to the file.
  if (stored.preallocated || (type == Type::string && !stored.chunks.empty())) {
    check_setting(H5Pset_alloc_time(list, H5D_ALLOC_TIME_EARLY));
  }
  return list;
}

// A dimension whose extent is 0 becomes unlimited.
Handle growing_space(const proto::Shape& extent) {
  if (extent.empty()) {
    return dataspace(extent);
  }
  std::vector<hsize_t> most = sizes(extent);
  std::ranges::replace(most, hsize_t{0}, H5S_UNLIMITED);
  return {H5Screate_simple(static_cast<int>(most.size()), sizes(extent).data(), most.data()),
          "make a dataspace"};
}

std::string provenance() {
  return proto::concat(our_provenance, "hdf5=", H5_VERS_MAJOR, ".", H5_VERS_MINOR, ".", H5_VERS_RELEASE);
}

class DefinitionWriter {
 public:
  DefinitionWriter(CrashSafeIo& io, hid_t file, const Schema& schema, const Catalog& catalog,
                   Changes& changes)
      : io_(io), file_(file), schema_(schema), catalog_(catalog), changes_(changes) {}

  void run() {
    for (const std::size_t g : changes_.revised_groups) {
      write_group(g);
    }
    for (const std::size_t v : changes_.revised_variables) {
      const StoredVariable& stored = catalog_.variables[v];
      Attributes(file_, stored.path)
          .update(stored.attributes.outlines, attributes_to_store(schema_.variables()[v]),
                  stored.attributes.ordered);
    }
    if (changes_.changes_links()) {
      remove_replaced();
      write_variables();
      change_coordinates();
      write_scales();
      attach_scales();
    }
  }

 private:
  void write_group(std::size_t g) const {
    const std::string path = path_of(schema_.groups()[g].name);
    const Attributes attributes(file_, path);
    if (g < catalog_.groups.size()) {
      attributes.update(catalog_.groups[g].outlines, schema_.groups()[g].attributes,
                        catalog_.groups[g].ordered);
      return;
    }
    if (g == 0) {
      attributes.create({.name = provenance_attribute, .type = Type::text, .bytes = provenance()});
      if (schema_.format() == Format::netcdf4_classic) {
        const int yes = 1;
        attributes.create(classic_model_attribute, H5T_NATIVE_INT, dataspace({}), &yes);
      }
    } else {
      const Handle group(
          H5Gcreate2(file_, path.c_str(), H5P_DEFAULT, group_properties(H5P_GROUP_CREATE), H5P_DEFAULT),
          "create group", path);
    }
    attributes.update({}, schema_.groups()[g].attributes, true);
  }

  void unlink(const std::string& path) const {
    check(H5Ldelete(file_, path.c_str(), H5P_DEFAULT), "replace", path);
  }

  void move(const std::string& from, const std::string& to) const {
    check(H5Lmove(file_, from.c_str(), file_, to.c_str(), H5P_DEFAULT, H5P_DEFAULT), "rename", from);
  }

  void remove_replaced() const {
    for (const std::size_t d : changes_.new_scales) {
      if (d < catalog_.dimensions.size() && catalog_.dimensions[d].scale == Scale::placeholder) {
        unlink(path_of(catalog_.dimensions[d].name));
      }
    }
    for (const auto& [v, stored] : changes_.created) {
      if (v < catalog_.variables.size()) {
        unlink(catalog_.variables[v].path);
      }
    }
  }

  const std::string& final_path(std::size_t v) const {
    if (const auto created = changes_.created.find(v); created != changes_.created.end()) {
      return created->second.path;
    }
    const auto moved = changes_.moved.find(v);
    return moved != changes_.moved.end() ? moved->second : catalog_.variables[v].path;
  }

  // netCDF numbers variables in the order of their links, so those after a new link are linked again.
  void write_variables() const {
    // The temporary path cannot clash with a variable, because no netCDF name begins with a space.
    const auto temporary_path = [](std::size_t v) { return proto::concat("/ moving ", v); };
    for (const auto& [v, path] : changes_.moved) {
      move(catalog_.variables[v].path, temporary_path(v));  // another variable may be about to take its path
    }
    bool displaced = false;
    for (std::size_t v = 0; v < schema_.variables().size(); ++v) {
      if (const auto created = changes_.created.find(v); created != changes_.created.end()) {
        create_variable(schema_.variables()[v], created->second);
        displaced = true;
      } else if (changes_.moved.contains(v)) {
        move(temporary_path(v), final_path(v));
        displaced = true;
      } else if (displaced) {
        move(final_path(v), temporary_path(v));
        move(temporary_path(v), final_path(v));
      }
    }
  }

  void write_dimension_numbers(const Attributes& attributes, const Variable& variable) const {
    std::vector<int> numbers;
    for (const proto::DimensionId dimension : variable.dimensions) {
      numbers.push_back(changes_.dimensions[index_of(dimension)].number);
    }
    if (!numbers.empty()) {
      attributes.create(dimension_numbers, H5T_NATIVE_INT, dataspace({numbers.size()}), numbers.data());
    }
  }

  void change_coordinates() const {
    for (const std::size_t v : changes_.former_coordinates) {
      unmark_scale(Attributes(file_, final_path(v)));
    }
    for (const std::size_t v : changes_.new_coordinates) {
      const Variable& variable = schema_.variables()[v];
      const Attributes attributes(file_, final_path(v));
      attributes.remove(dimension_list);
      attributes.remove(dimension_numbers);
      write_dimension_numbers(attributes, variable);
      mark_coordinate(attributes, schema_[variable.dimensions.front()]);
    }
  }

  void create_variable(const Variable& variable, StoredVariable& stored) const {
    const Handle type = datatype(variable.type);
    Handle dataset;
    const auto create = [&] {
      dataset = Handle(H5Dcreate2(file_, stored.path.c_str(), type, growing_space(stored.extent), H5P_DEFAULT,
                                  variable_properties(stored, variable.type, type), H5P_DEFAULT),
                       "create variable", variable.name);
    };
    if (stored.preallocated) {
      io_.preserve_free_space();
      io_.write_as(Content::unwanted_fill, create);
      stored.offset = contiguous_offset(dataset, stored.path);
    } else {
      create();
    }
    const Attributes attributes(dataset);
    write_dimension_numbers(attributes, variable);
    if (is_coordinate(schema_, variable)) {
      mark_coordinate(attributes, schema_[variable.dimensions.front()]);
    }
    for (const proto::Attribute& attribute : attributes_to_store(variable)) {
      attributes.create(attribute);
    }
  }

  void create_placeholder(const proto::Dimension& dimension) const {
    const Handle list = object_properties(H5P_DATASET_CREATE);
    if (dimension.unlimited) {
      const hsize_t chunk = 1;
      check_setting(H5Pset_chunk(list, 1, &chunk));
    }
    const Handle dataset(H5Dcreate2(file_, path_of(dimension.name).c_str(), H5T_IEEE_F32BE,
                                    growing_space({dimension.unlimited ? 0 : dimension.length}), H5P_DEFAULT,
                                    list, H5P_DEFAULT),
                         "create dimension", dimension.name);
    mark_placeholder(Attributes(dataset), dimension);
  }

  // Every scale gets an explicit number. netCDF-C numbers a scale that has none by its place in the file,
  // which new objects could shift.
  void write_scales() const {
    for (std::size_t d = 0; d < changes_.dimensions.size(); ++d) {
      const StoredDimension& stored = changes_.dimensions[d];
      const bool fresh = changes_.new_scales.contains(d);
      if (fresh && stored.scale == Scale::placeholder) {
        create_placeholder(schema_.dimensions()[d]);
      }
      if (fresh || (!stored.numbered && stored.scale != Scale::none)) {
        write_number(Attributes(file_, path_of(schema_.dimensions()[d].name)), stored.number);
      }
    }
  }

  bool needs_attaching(std::size_t v) const {
    const Variable& variable = schema_.variables()[v];
    if (variable.dimensions.empty() || is_coordinate(schema_, variable)) {
      return false;
    }
    const auto replaced = [&](proto::DimensionId d) { return changes_.new_scales.contains(index_of(d)); };
    return changes_.created.contains(v) || changes_.former_coordinates.contains(v) ||
           (catalog_.variables[v].attached && std::ranges::any_of(variable.dimensions, replaced));
  }

  void attach_scales() const {
    std::vector<hobj_ref_t> references(changes_.dimensions.size());
    for (std::size_t v = 0; v < schema_.variables().size(); ++v) {
      if (!needs_attaching(v)) {
        continue;
      }
      std::vector<hobj_ref_t> scales;
      for (const proto::DimensionId id : schema_.variables()[v].dimensions) {
        hobj_ref_t& reference = references[index_of(id)];
        if (reference == 0 && changes_.dimensions[index_of(id)].scale != Scale::none) {
          reference = reference_to(file_, path_of(schema_[id].name));
        }
        scales.push_back(reference);
      }
      write_dimension_list(Attributes(file_, final_path(v)), std::move(scales));
    }
  }

  CrashSafeIo& io_;
  hid_t file_;
  const Schema& schema_;
  const Catalog& catalog_;
  Changes& changes_;
};

}  // namespace

// netCDF-C refuses to open a file for writing unless it records the creation order of its links.
Handle group_properties(hid_t kind) {
  Handle list = object_properties(kind);
  check_setting(H5Pset_link_creation_order(list, creation_order));
  return list;
}

// HDF5 counts large attributes and heaps as values. Here they are metadata, which may take its own old place.
void write_definitions(CrashSafeIo& io, hid_t file, const Schema& schema, const Catalog& catalog,
                       Changes& changes) {
  io.write_as(Content::metadata, [&] { DefinitionWriter(io, file, schema, catalog, changes).run(); });
  io.preserve_free_space();
}

}  // namespace millrace::server::hdf5
