// What a message must satisfy when it has come from another process.
#pragma once

#include "proto/wire/messages.hpp"

namespace millrace::proto {

// Throws an Error unless the message is safe to act on. Segments are checked when they are converted.
void check_received(const wire::Body& body);

}  // namespace millrace::proto
