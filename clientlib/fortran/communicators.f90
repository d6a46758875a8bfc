! Joining from an MPI communicator.
!
! This names no constant and no module of MPI, so it is compiled without one and serves any. As its own member of
! a static library, it is linked only into programs that pass a communicator.
module millrace_communicators
  use, intrinsic :: iso_c_binding, only: c_int
  use, intrinsic :: iso_fortran_env, only: int32
  use millrace_c_functions, only: c_job_id_size
  use millrace_connections
  use millrace_joining, only: join, millrace_fresh_job_id, millrace_while_waiting
  implicit none
  private
  public :: millrace_connect

  ! The same type as mpi_f08's, since it has the same name and components and both are bind(c).
  type, bind(c) :: MPI_Comm
    integer(c_int) :: MPI_VAL
  end type

  interface millrace_connect
    module procedure connect_mpi, connect_mpi_f08
  end interface

  external :: MPI_Comm_rank, MPI_Comm_size, MPI_Type_create_f90_integer, MPI_Bcast

contains

  ! Collective over `comm`. The job is named after `job`, if that is given, and is unique in any case.
  type(millrace_connection) function connect_mpi(comm, job, contact, staging, transport, timeout_ms, &
                                                 save_decompositions, while_waiting, stat, errmsg) result(io)
    integer, intent(in) :: comm
    include "connect.inc"
    character(c_job_id_size) :: id
    integer(int32) :: words(c_job_id_size / 4)
    integer :: rank, ranks, word_type, error

    call MPI_Comm_rank(comm, rank, error)
    call MPI_Comm_size(comm, ranks, error)
    call MPI_Type_create_f90_integer(range(words), word_type, error)
    id = ""
    if (rank == 0) id = millrace_fresh_job_id()
    words = transfer(id, words)
    call MPI_Bcast(words, size(words), word_type, 0, comm, error)
    io = join(job, rank, ranks, contact, staging, transport, timeout_ms, save_decompositions, while_waiting, &
              stat, errmsg, transfer(words, id))
  end function

  type(millrace_connection) function connect_mpi_f08(comm, job, contact, staging, transport, timeout_ms, &
                                                     save_decompositions, while_waiting, stat, errmsg) result(io)
    type(MPI_Comm), intent(in) :: comm
    include "connect.inc"

    io = connect_mpi(comm%MPI_VAL, job, contact, staging, transport, timeout_ms, save_decompositions, &
                     while_waiting, stat, errmsg)
  end function
end module
