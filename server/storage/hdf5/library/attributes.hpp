// Reads and writes attributes in the form that netCDF-4 gives them.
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

  // Changes the attributes from `stored` to `wanted`. If the object records their order (`ordered`), they
  // also get the order of `wanted`.
  void update(std::span<const AttributeOutline> stored, std::span<const proto::Attribute> wanted,
              bool ordered) const;

  // Returns nothing if the attribute is absent or has a user-defined type.
  std::optional<proto::Attribute> read(const char* name) const;

  // Returns all attributes except those that netCDF hides and those of user-defined types. The names of the
  // latter are added to `unsupported`.
  std::vector<proto::Attribute> read_visible(std::vector<std::string>& unsupported) const;

 private:
  bool overwrite(const AttributeOutline& stored, const proto::Attribute& wanted) const;

  hid_t location_;
  std::string path_;
};

}  // namespace millrace::server::hdf5
