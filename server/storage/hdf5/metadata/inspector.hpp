// A file's inventory as bytes, so that it can be taken in another process and handed to every aggregator.
#pragma once

#include "server/storage/hdf5/metadata/inventory.hpp"

namespace millrace::server::hdf5 {

// Opens the file in HDF5, reads all its definitions and closes it. A damaged file may crash or hang the
// process.
std::string packed_inventory(int file);

}  // namespace millrace::server::hdf5
