// Starting MPI in an aggregator.
#pragma once

namespace millrace::server {

// Call it before any thread is started. Returns whether MPI allows the process to have further threads that
// make no MPI calls.
bool start_mpi();

}  // namespace millrace::server
