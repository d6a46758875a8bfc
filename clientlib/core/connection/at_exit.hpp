// Sends a rank's queued output when the process exits. exit(), and so Fortran's STOP, destroys no local
// object, so the destructor of a Connection may never run.
#pragma once

#include <chrono>

#include "clientlib/core/connection/messaging_thread.hpp"

namespace millrace::client {

void drain_at_exit(MessagingThread& messaging_thread, std::chrono::milliseconds timeout);
void forget_at_exit(MessagingThread& messaging_thread);

}  // namespace millrace::client
