// One dataset of a file that is being opened, before its dimensions are known.
#pragma once

#include <string>

#include "server/storage/hdf5/geometry/catalog.hpp"
#include "server/storage/hdf5/library/handle.hpp"

namespace millrace::server::hdf5 {

struct Inspected {
  proto::Variable variable;
  StoredVariable stored;
};

Inspected inspect_dataset(hid_t dataset, const std::string& path);

// Where a contiguous dataset's values lie in the file, or 0 if they are not allocated.
std::uint64_t contiguous_offset(hid_t dataset, const std::string& path);

// `properties` are those that the object was created with.
StoredAttributes inspect_attributes(hid_t object, hid_t properties);

}  // namespace millrace::server::hdf5
