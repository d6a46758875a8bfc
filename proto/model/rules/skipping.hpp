// The limit on how far one write or put may skip along an unlimited dimension. The server writes fill values
// into all that is skipped while other jobs wait, and a far skip is nearly always a wrong index.
#pragma once

#include "proto/model/schema.hpp"

namespace millrace::proto {

// Throws if storing `slab`, which lies within the variable's bounds and is not empty, would skip more than
// limits::skipped_records entries of a dimension, and more than limits::skipped_bytes of fill.
void check_skip(const Schema& schema, VariableId id, const Slab& slab);

}  // namespace millrace::proto
