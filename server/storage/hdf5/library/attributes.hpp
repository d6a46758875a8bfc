// Attributes, as netCDF-4 stores them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/storage/hdf5/geometry/catalog.hpp"
#include "server/storage/hdf5/library/handle.hpp"

namespace millrace::server::hdf5 {

// The attributes of the object at `path` from `location`.
class Attributes {
 public:
  explicit Attributes(hid_t location, std::string path = ".") : location_(location), path_(std::move(path)) {}

  bool has(const char* name) const;
  Handle open(const char* name) const;
  void remove(const char* name) const;  // if it is there
  void create(const char* name, hid_t type, hid_t space, const void* values) const;
  void create(const proto::Attribute& attribute) const;

  // Turns `stored` into `wanted`. Where the object records their order, that becomes `wanted`'s too.
  void update(std::span<const AttributeOutline> stored, std::span<const proto::Attribute> wanted,
              bool ordered) const;

  // Nothing if it is absent or has a user type.
  std::optional<proto::Attribute> read(const char* name) const;

  // All but those that netCDF hides, and those of user types, whose names are added to `unsupported`.
  std::vector<proto::Attribute> read_visible(std::vector<std::string>& unsupported) const;

 private:
  bool overwrite(const AttributeOutline& stored, const proto::Attribute& wanted) const;

  hid_t location_;
  std::string path_;
};

}  // namespace millrace::server::hdf5
