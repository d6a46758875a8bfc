// Compressed variables. Every aggregator codes its own chunks, and the file's owner moves the coded bytes.
#pragma once

#include <span>

#include "server/storage/hdf5/waves.hpp"

namespace millrace::server::hdf5 {

// Both are collective. The file is open, and for writing its datasets are extended.
void write_compressed(Store& store, Workshop& workshop, std::span<const VariableBlock> mine);
void read_compressed(Store& store, Workshop& workshop, std::span<const VariableBlock> mine);

}  // namespace millrace::server::hdf5
