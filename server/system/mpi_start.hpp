// Starting MPI in an aggregator.
#pragma once

namespace millrace::server {

// Call it before any thread is started. Returns whether MPI allows the process further threads, which never
// call it.
bool start_mpi();

}  // namespace millrace::server
