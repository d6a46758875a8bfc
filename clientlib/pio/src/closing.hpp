// Syncing and closing a file, in the background or with a wait. Both are collective.
#pragma once

#include "tables.hpp"

namespace millrace::pio {

void sync(PioFile& file);

// The file is closed even if this throws.
void close(PioFile& file);

}  // namespace millrace::pio
