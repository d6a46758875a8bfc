// exit(), and so Fortran's STOP, destroys no local object. This delivers what their destructors would have.
#pragma once

#include <chrono>

#include "clientlib/core/connection/io_thread.hpp"

namespace millrace::client {

void drain_at_exit(IoThread& io_thread, std::chrono::milliseconds patience);
void forget_at_exit(IoThread& io_thread);

}  // namespace millrace::client
