// Converts the catalog of a file that has just been opened to and from its message.
#pragma once

#include "proto/wire/values.hpp"
#include "server/storage/hdf5/geometry/catalog.hpp"
#include "server/storage/hdf5/hdf5.pb.h"

namespace millrace::wire {

void to_wire(const server::hdf5::Catalog& in, Catalog* out);
server::hdf5::Catalog from_wire(const Catalog& in);

}  // namespace millrace::wire
