// exit(), and so Fortran's STOP, destroys no local object. This delivers what their destructors would have.
#pragma once

#include <chrono>

#include "clientlib/src/courier.hpp"

namespace millrace::client {

void drain_at_exit(Courier& courier, std::chrono::milliseconds patience);
void forget_at_exit(Courier& courier);

}  // namespace millrace::client
