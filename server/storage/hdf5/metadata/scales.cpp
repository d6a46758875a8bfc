#include "server/storage/hdf5/metadata/scales.hpp"

#include <cstddef>
#include <iomanip>

#include "proto/base/errors.hpp"
#include "proto/model/names.hpp"
#include "server/storage/hdf5/library/conventions.hpp"
#include "server/storage/hdf5/library/types.hpp"

namespace millrace::server::hdf5 {
namespace {

struct ScaleUser {
  hobj_ref_t dataset;
  std::int32_t dimension;
  std::int32_t padding = 0;
};

void mark_scale(const Attributes& scale, std::string_view name) {
  scale.create({.name = class_attribute, .type = Type::text, .bytes = std::string(scale_class) + '\0'});
  scale.create({.name = name_attribute, .type = Type::text, .bytes = std::string(name) + '\0'});
}

Handle list_type() {
  return {H5Tvlen_create(H5T_STD_REF_OBJ), "make the type of", dimension_list};
}

Handle use_type() {
  Handle type(H5Tcreate(H5T_COMPOUND, sizeof(ScaleUser)), "make the type of", reference_list);
  check(H5Tinsert(type, "dataset", offsetof(ScaleUser, dataset), H5T_STD_REF_OBJ), "make the type of",
        reference_list);
  check(H5Tinsert(type, "dimension", offsetof(ScaleUser, dimension), H5T_NATIVE_INT32), "make the type of",
        reference_list);
  return type;
}

}  // namespace

hobj_ref_t reference_to(hid_t location, const std::string& path) {
  hobj_ref_t reference = 0;
  check(H5Rcreate(&reference, location, path.c_str(), H5R_OBJECT, H5I_INVALID_HID), "refer to", path);
  return reference;
}

void mark_coordinate(const Attributes& scale, const proto::Dimension& dimension) {
  mark_scale(scale, proto::leaf_of(dimension.name));
}

void mark_placeholder(const Attributes& scale, const proto::Dimension& dimension) {
  mark_scale(scale,
             proto::concat(placeholder_name, std::setw(10), dimension.unlimited ? 0 : dimension.length));
}

void unmark_scale(const Attributes& scale) {
  for (const char* name : {class_attribute, name_attribute, reference_list, dimension_number}) {
    scale.remove(name);
  }
}

void write_number(const Attributes& scale, int number) {
  scale.remove(dimension_number);
  scale.create(dimension_number, H5T_NATIVE_INT, dataspace({}), &number);
}

void write_dimension_list(const Attributes& variable, std::vector<hobj_ref_t> scales) {
  std::vector<hvl_t> lists;
  lists.reserve(scales.size());
  for (hobj_ref_t& scale : scales) {
    lists.push_back({.len = scale == 0 ? 0U : 1U, .p = &scale});
  }
  variable.remove(dimension_list);
  variable.create(dimension_list, list_type(), dataspace({lists.size()}), lists.data());
}

DimensionList read_dimension_list(const Attributes& variable, std::size_t rank) {
  if (!variable.has(dimension_list)) {
    return {};
  }
  const Handle attribute = variable.open(dimension_list);
  const Handle space(H5Aget_space(attribute), "inspect attribute", dimension_list);
  if (H5Sget_simple_extent_npoints(space) != static_cast<hssize_t>(rank)) {
    proto::fail(ErrorCode::bad_file, "its ", dimension_list, " does not have ", rank, " entries");
  }
  std::vector<hvl_t> lists(rank);
  check(H5Aread(attribute, list_type(), lists.data()), "read attribute", dimension_list);
  DimensionList found;
  for (const hvl_t& list : lists) {
    found.has_several_on_one_axis = found.has_several_on_one_axis || list.len > 1;
    found.last_scales.push_back(list.len == 0 ? 0 : static_cast<const hobj_ref_t*>(list.p)[list.len - 1]);
    H5free_memory(list.p);
  }
  return found;
}

void write_reference_lists(hid_t file, const proto::Schema& schema, const Catalog& catalog) {
  std::vector<std::vector<ScaleUser>> uses(catalog.dimensions.size());
  for (std::size_t v = 0; v < catalog.variables.size(); ++v) {
    const proto::Variable& variable = schema.variables()[v];
    if (!catalog.variables[v].attached || variable.dimensions.empty() ||
        catalog.dimensions[index_of(variable.dimensions.front())].name == catalog.variables[v].name) {
      continue;
    }
    for (std::size_t axis = 0; axis < variable.dimensions.size(); ++axis) {
      if (const std::size_t d = index_of(variable.dimensions[axis]); catalog.dimensions[d].stale) {
        uses[d].push_back({.dataset = reference_to(file, catalog.variables[v].path),
                           .dimension = static_cast<std::int32_t>(axis)});
      }
    }
  }
  for (std::size_t d = 0; d < uses.size(); ++d) {
    if (!catalog.dimensions[d].stale) {
      continue;
    }
    const Attributes scale(file, path_of(catalog.dimensions[d].name));
    scale.remove(reference_list);
    if (!uses[d].empty()) {
      scale.create(reference_list, use_type(), dataspace({uses[d].size()}), uses[d].data());
    }
  }
}

}  // namespace millrace::server::hdf5
