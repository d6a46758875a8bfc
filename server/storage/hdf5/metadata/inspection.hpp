// Reads the definition of one dataset while its file is being opened, before the dimensions are known.
#pragma once

#include <string>

#include "server/storage/hdf5/geometry/catalog.hpp"
#include "server/storage/hdf5/library/handle.hpp"

namespace millrace::server::hdf5 {

struct Inspected {
  proto::Variable variable;
  StoredVariable stored;
  std::vector<std::string> omissions;  // as in Inventory
};

Inspected inspect_dataset(hid_t dataset, const std::string& path);

// Where a contiguous dataset's values lie in the file, or 0 if they are not allocated.
std::uint64_t contiguous_offset(hid_t dataset, const std::string& path);

// `properties` are those that the object was created with. `owner` names it in `omissions`, as in "the
// variable 'T'".
std::vector<proto::Attribute> inspect_attributes(hid_t object, hid_t properties, const std::string& owner,
                                                 StoredAttributes& stored,
                                                 std::vector<std::string>& omissions);

}  // namespace millrace::server::hdf5
