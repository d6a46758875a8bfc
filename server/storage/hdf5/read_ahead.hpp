#pragma once

#include "server/storage/hdf5/store.hpp"

namespace millrace::server::hdf5 {

// Asks the kernel to fetch the extent's bytes, where the file is open for reading and they are cheap to find.
// Not collective, and never throws.
void read_ahead(const Store& store, const Extent& extent) noexcept;

}  // namespace millrace::server::hdf5
