#include "server/storage/hdf5/library/attributes.hpp"

#include <algorithm>
#include <unordered_map>

#include "proto/base/errors.hpp"
#include "server/storage/hdf5/library/conventions.hpp"
#include "server/storage/hdf5/library/types.hpp"

namespace millrace::server::hdf5 {
namespace {

using proto::Attribute;

Handle null_space() {
  return {H5Screate(H5S_NULL), "make a dataspace"};
}

herr_t collect_name(hid_t /*object*/, const char* name, const H5A_info_t* /*info*/, void* names) {
  static_cast<std::vector<std::string>*>(names)->emplace_back(name);
  return 0;
}

template <class Named>
std::unordered_map<std::string_view, const Named*> by_name(std::span<const Named> attributes) {
  std::unordered_map<std::string_view, const Named*> found;
  for (const Named& attribute : attributes) {
    found.emplace(attribute.name, &attribute);
  }
  return found;
}

}  // namespace

bool Attributes::has(const char* name) const {
  return check(H5Aexists_by_name(location_, path_.c_str(), name, H5P_DEFAULT), "look for attribute", name) >
         0;
}

Handle Attributes::open(const char* name) const {
  return {H5Aopen_by_name(location_, path_.c_str(), name, H5P_DEFAULT, H5P_DEFAULT), "open attribute", name};
}

void Attributes::remove(const char* name) const {
  if (has(name)) {
    check(H5Adelete_by_name(location_, path_.c_str(), name, H5P_DEFAULT), "remove attribute", name);
  }
}

void Attributes::create(const char* name, hid_t type, hid_t space, const void* values) const {
  const Handle attribute(
      H5Acreate_by_name(location_, path_.c_str(), name, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT),
      "create attribute", name);
  if (values != nullptr) {
    check(H5Awrite(attribute, type, values), "write attribute", name);
  }
}

void Attributes::create(const Attribute& attribute) const {
  const char* name = attribute.name.c_str();
  const std::string& bytes = attribute.bytes;
  if (bytes.empty()) {
    create(name, datatype(attribute.type), null_space(), nullptr);
  } else if (attribute.type == Type::text) {
    create(name, text_type(bytes.size()), dataspace({}), bytes.data());
  } else if (attribute.type == Type::string) {
    const auto pointers = string_pointers(bytes);
    create(name, datatype(Type::string), dataspace({pointers.size()}), pointers.data());
  } else {
    create(name, datatype(attribute.type), dataspace({bytes.size() / size_of(attribute.type)}), bytes.data());
  }
}

// Changes the attribute in place if it can, and returns whether it is now as wanted. An object can create
// only 65,535 attributes in its life, which a counter or a date would use up.
bool Attributes::overwrite(const AttributeOutline& stored, const Attribute& wanted) const {
  if (stored.revision == wanted.revision) {
    return true;
  }
  if (stored.type != wanted.type || stored.bytes != wanted.bytes.size() || wanted.bytes.empty() ||
      wanted.type == Type::string) {
    return false;
  }
  // In HDF5 1.10, a write through H5Aopen_by_name goes to `location_` instead of to the object at the path.
  const Handle object(H5Oopen(location_, path_.c_str(), H5P_DEFAULT), "open", path_);
  const Handle attribute(H5Aopen(object, wanted.name.c_str(), H5P_DEFAULT), "open attribute", wanted.name);
  const Handle type(H5Aget_type(attribute), "inspect attribute", wanted.name);
  check(H5Awrite(attribute, memory_type(wanted.type, type), wanted.bytes.data()), "write attribute",
        wanted.name);
  return true;
}

void Attributes::update(std::span<const AttributeOutline> stored, std::span<const Attribute> wanted,
                        bool ordered) const {
  const auto before = by_name(stored);
  const auto after = by_name(wanted);
  for (const AttributeOutline& attribute : stored) {
    if (!after.contains(attribute.name)) {
      remove(attribute.name.c_str());
    }
  }
  // HDF5 puts a created attribute last. To keep the order, all that follow it must be created again too.
  bool in_place = true;
  const AttributeOutline* previous = nullptr;
  for (const Attribute& attribute : wanted) {
    const auto found = before.find(attribute.name);
    const AttributeOutline* old = found == before.end() ? nullptr : found->second;
    in_place = old != nullptr && (!ordered || (in_place && (previous == nullptr || previous < old)));
    if (in_place) {
      in_place = overwrite(*old, attribute);
    }
    previous = old;
    if (!in_place) {
      remove(attribute.name.c_str());
      create(attribute);
    }
  }
}

std::optional<Attribute> Attributes::read(const char* name) const {
  if (!has(name)) {
    return std::nullopt;
  }
  const Handle attribute = open(name);
  const Handle type(H5Aget_type(attribute), "inspect attribute", name);
  const Handle space(H5Aget_space(attribute), "inspect attribute", name);
  const Classified kind = classify(type);
  if (!kind.unsupported.empty()) {
    return std::nullopt;
  }
  const auto count =
      static_cast<std::size_t>(check(H5Sget_simple_extent_npoints(space), "inspect attribute", name));
  const auto fetch = [&](hid_t memory, void* values) {
    if (count > 0) {
      check(H5Aread(attribute, memory, values), "read attribute", name);
    }
  };
  const bool text = kind.type == Type::string && H5Tis_variable_str(type) <= 0 &&
                    H5Sget_simple_extent_type(space) != H5S_SIMPLE;
  Attribute result{.name = name, .type = text ? Type::text : kind.type};
  if (result.type == Type::string) {
    result.bytes = read_strings(type, count, fetch);
  } else {
    result.bytes.resize(proto::checked_product(count, H5Tget_size(type)));
    fetch(memory_type(result.type, type), result.bytes.data());
  }
  return result;
}

// If the creation order was not recorded, HDF5 lists the attributes in stored order, as it does for netCDF-C.
std::vector<Attribute> Attributes::read_visible(std::vector<std::string>& unsupported) const {
  std::vector<std::string> names;
  check(H5Aiterate_by_name(location_, path_.c_str(), H5_INDEX_CRT_ORDER, H5_ITER_INC, nullptr, collect_name,
                           &names, H5P_DEFAULT),
        "list the attributes of", path_);
  std::vector<Attribute> attributes;
  for (const std::string& name : names) {
    if (std::ranges::find(hidden_attributes, name) != hidden_attributes.end()) {
      continue;
    }
    if (auto attribute = read(name.c_str())) {
      attributes.push_back(std::move(*attribute));
    } else {
      unsupported.push_back(name);
    }
  }
  return attributes;
}

}  // namespace millrace::server::hdf5
