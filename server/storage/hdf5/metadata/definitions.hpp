// Writes the definitions of groups, dimensions, variables and attributes to an HDF5 file.
#pragma once

#include "server/storage/hdf5/library/handle.hpp"
#include "server/storage/hdf5/metadata/changes.hpp"

namespace millrace::server::hdf5 {

// The creation properties of a group, or of a file for its root group.
Handle group_properties(hid_t kind);

// `catalog` describes the file before the changes. Calls `before_creating` before it creates each variable,
// and sets the offsets of those variables in `changes`.
using BeforeCreating = std::function<void(const StoredVariable&, Type)>;
void write_definitions(hid_t file, const proto::Schema& schema, const Catalog& catalog, Changes& changes,
                       const BeforeCreating& before_creating);

}  // namespace millrace::server::hdf5
