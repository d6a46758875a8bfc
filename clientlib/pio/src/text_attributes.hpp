// Text attributes in define mode. The root's are stored, and each rank answers inquiries itself, so all must
// come to hold the root's. A header has thousands, and the ranks nearly always give the same text. So each
// rank keeps its own at first, and one broadcast corrects them all before anything can ask.
#pragma once

#include <string_view>

#include "tables.hpp"

namespace millrace::pio {

// Collective, and for a file that `defers_text`. The ranks do not wait for each other.
void put_own_text(PioFile& file, int varid, const char* name, const char* text, PIO_Offset length);

// Collective. Gives every rank the root's text for the attributes since the last call.
void share_text(PioFile& file);

// The same, at the end of the definitions. A model need not call enddef before it stores values.
void stop_deferring_text(PioFile& file);

}  // namespace millrace::pio
