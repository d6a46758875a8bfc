// Zstandard as an HDF5 filter.
#pragma once

namespace millrace::server::hdf5 {

// Lets HDF5 create Zstandard datasets, and reach single values in them, without a plugin.
void register_zstd_filter();

}  // namespace millrace::server::hdf5
