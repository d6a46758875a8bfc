// The definitions that are read from an existing file when it is opened.
#pragma once

#include "server/storage/hdf5/geometry/wire_catalog.hpp"
#include "server/storage/hdf5/library/handle.hpp"

namespace millrace::server::hdf5 {

// Reads the file's definitions, and interprets them as netCDF-C does. Not collective.
wire::Inventory take_inventory(hid_t file);

}  // namespace millrace::server::hdf5
