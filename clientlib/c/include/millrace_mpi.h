// Joining from an MPI communicator, in C. This header is all inline: the library itself does not link MPI.
#ifndef MILLRACE_MPI_H
#define MILLRACE_MPI_H

#include <millrace.h>
#include <mpi.h>

// Collective over `comm`. The job is named after `options->job`, if that is given, and is unique in any case.
static inline millrace_status millrace_connect_mpi(MPI_Comm comm, const millrace_connect_options* options,
                                                   millrace_connection* io) {
  int rank = 0;
  int size = 0;
  char id[MILLRACE_JOB_ID_SIZE] = "";
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  if (rank == 0) {
    millrace_fresh_job_id(id);  // a failure leaves it empty, which every rank then refuses
  }
  MPI_Bcast(id, MILLRACE_JOB_ID_SIZE, MPI_CHAR, 0, comm);
  return millrace_connect_as(id, rank, size, options, io);
}

#endif
