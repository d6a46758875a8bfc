// Starting I/O systems, for the plain and the asynchronous forms of init.
#pragma once

#include "tables.hpp"

namespace millrace::pio {

// Collective over `comm`. Gives the system its communicator and its job.
void join(System& system, MPI_Comm comm);

// Returns the system's id. MPI_Finalize ends the system if the model has not.
int add_system(System system);

// For an I/O task that has returned from an asynchronous init. If it now uses a null communicator, it
// finalizes MPI and exits with status 0.
void exit_at_null_communicator();

}  // namespace millrace::pio
