// The catalog describes what a file holds so far, while the schema says what it should hold. It is the same
// on every aggregator.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "proto/model/schema.hpp"

namespace millrace::server::hdf5 {

// An attribute without its values, which only the schema keeps.
struct AttributeOutline {
  std::string name;
  Type type = Type::text;
  std::uint64_t bytes = 0;
  std::uint64_t revision = 0;
};

inline std::vector<AttributeOutline> outlines_of(const std::vector<proto::Attribute>& attributes) {
  std::vector<AttributeOutline> outlines;
  outlines.reserve(attributes.size());
  for (const proto::Attribute& each : attributes) {
    outlines.push_back(
        {.name = each.name, .type = each.type, .bytes = each.bytes.size(), .revision = each.revision});
  }
  return outlines;
}

struct StoredAttributes {
  std::vector<AttributeOutline> outlines;
  std::uint64_t revision = 0;
  bool ordered = true;  // the object records the order of their creation
};

enum class Scale : std::uint8_t {
  none,         // an anonymous dimension of a plain HDF5 dataset
  placeholder,  // a dataset without values
  coordinate,   // the variable of the same name
};

struct StoredDimension {
  Scale scale = Scale::none;
  int number = 0;         // netCDF's id
  bool numbered = false;  // the scale stores `number` in an attribute
  bool stale = false;     // its list of the variables that use it is out of date
  std::uint64_t length = 0;
  std::string name;
};

struct StoredVariable {
  std::string name;
  std::string path;  // of the dataset
  proto::Shape extent;
  proto::Shape limit;             // the largest extent that HDF5 allows
  proto::Shape confirmed_extent;  // at opening or at the last sync; empty for a variable that is newer
  // If the dataset does not fill itself, how far the backend fills it as it grows: to netCDF's shape of the
  // variable at opening if it is shorter, and to its limit if it has an inner unlimited dimension.
  proto::Shape shape_to_fill;
  proto::Shape chunks;       // empty if it has none
  std::uint64_t offset = 0;  // in the file, if it is contiguous and allocated
  proto::Encoding encoding;  // as the schema had it
  std::string fill;
  StoredAttributes attributes;
  bool attached = true;  // to the scales of its dimensions
  bool fills_itself = false;
  bool plain = false;  // unfiltered, and not strings in a heap, so that a value is overwritten in place
  bool sparse =
      false;  // unfiltered, and each chunk is allocated when it is first written, and is fill till then
  bool preallocated = false;         // unfiltered, and allocated as soon as it is extended
  bool stored_as_in_memory = false;  // unfiltered, and in native byte order
  bool uses_our_codec = false;       // its filters are exactly encoding.compression, which we apply ourselves

  bool is_confirmed(const proto::Shape& element) const {
    return !confirmed_extent.empty() && std::ranges::equal(element, confirmed_extent, std::less());
  }

  // Whether its values can be moved at their addresses. If not, they go through HDF5.
  bool writes_by_address() const {
    return uses_our_codec || (stored_as_in_memory && (preallocated || sparse));
  }
  bool reads_by_address() const {
    return uses_our_codec || (stored_as_in_memory && (!chunks.empty() || offset != 0));
  }
};

// Each vector is indexed as the schema's is.
struct Catalog {
  std::vector<StoredAttributes> groups;
  std::vector<StoredDimension> dimensions;
  std::vector<StoredVariable> variables;
};

// The path in HDF5 of a group, a dimension's scale, or a variable that needs no prefix.
inline std::string path_of(const std::string& name) {
  return "/" + name;
}

inline bool is_coordinate(const proto::Schema& schema, const proto::Variable& variable) {
  return !variable.dimensions.empty() && schema[variable.dimensions.front()].name == variable.name;
}

// The variable's shape, with its dimensions as long as the catalog has them.
inline proto::Shape defined_shape(const Catalog& catalog, const proto::Variable& variable) {
  proto::Shape shape;
  for (const proto::DimensionId dimension : variable.dimensions) {
    shape.push_back(catalog.dimensions[index_of(dimension)].length);
  }
  return shape;
}

// The extent that the variable's dataset is to grow to.
inline proto::Shape full_extent(const Catalog& catalog, const proto::Schema& schema, std::size_t variable) {
  const StoredVariable& stored = catalog.variables[variable];
  proto::Shape shape = defined_shape(catalog, schema.variables()[variable]);
  for (std::size_t d = 0; d < shape.size(); ++d) {
    shape[d] = std::max(stored.extent[d], std::min(shape[d], stored.limit[d]));
  }
  return schema.variables()[variable].unsupported.empty() ? shape : stored.extent;
}

}  // namespace millrace::server::hdf5
