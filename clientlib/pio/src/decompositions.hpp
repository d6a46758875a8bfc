// Making a decomposition from a map as the model gives it.
#pragma once

#include <span>

#include "tables.hpp"

namespace millrace::pio {

// Collective, and returns the id. Entries count from `origin`, and lower ones are skipped. One past the last
// cell fails the call on every rank. A rearranger of 0 is the system's. `Entry` is int or std::int64_t.
template <class Entry>
int add_map(System& system, int type, const Extents& shape, std::span<const Entry> entries, int origin,
            int rearranger);

}  // namespace millrace::pio
