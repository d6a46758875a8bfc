// Writes the definitions of groups, dimensions, variables and attributes to an HDF5 file.
#pragma once

#include "server/storage/hdf5/file/crash_safe_io.hpp"
#include "server/storage/hdf5/library/handle.hpp"
#include "server/storage/hdf5/metadata/changes.hpp"

namespace millrace::server::hdf5 {

// The creation properties of a group, or of a file for its root group.
Handle group_properties(hid_t kind);

// `catalog` describes the file before the changes. Sets the offsets of preallocated variables in `changes`.
void write_definitions(CrashSafeIo& io, hid_t file, const proto::Schema& schema, const Catalog& catalog,
                       Changes& changes);

}  // namespace millrace::server::hdf5
