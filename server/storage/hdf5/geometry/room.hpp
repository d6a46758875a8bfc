// Upper bounds on how much a step makes a file grow, so that the space can be claimed before HDF5 needs it.
#pragma once

#include "server/storage/hdf5/chunking.hpp"
#include "server/storage/hdf5/geometry/catalog.hpp"

namespace millrace::server::hdf5 {

// Only uncompressed chunks are aligned, and only where that adds at most a third to them.
Alignment chunk_alignment(const StoredVariable& stored, Type type, std::uint64_t stripe);

// The bytes for entering that many chunks into a dataset's index.
std::uint64_t index_bytes(std::uint64_t chunks, std::size_t rank);

// The bytes for extending the variable to `shape`, and for writing its last record if it is sparse.
std::uint64_t growth_bytes(const StoredVariable& stored, Type type, const proto::Shape& shape,
                           Alignment alignment);

// The bytes for writing the slab, if the variable is allocated as it is written.
std::uint64_t allocation_bytes(const StoredVariable& stored, Type type, const proto::Slab& slab);

}  // namespace millrace::server::hdf5
