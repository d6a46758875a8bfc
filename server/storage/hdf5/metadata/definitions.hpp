// Writing groups, dimensions, variables and attributes.
#pragma once

#include "server/storage/hdf5/library/handle.hpp"
#include "server/storage/hdf5/metadata/changes.hpp"

namespace millrace::server::hdf5 {

// The creation properties of a group, or of a file for its root group.
Handle group_properties(hid_t kind);

// `catalog` is the file before the changes. Sets the offsets of the created variables, each of which is
// first shown to `before_creating`.
using BeforeCreating = std::function<void(const StoredVariable&, Type)>;
void write_definitions(hid_t file, const proto::Schema& schema, const Catalog& catalog, Changes& changes,
                       const BeforeCreating& before_creating);

}  // namespace millrace::server::hdf5
