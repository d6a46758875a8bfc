! Joining a job without MPI.
module millrace_joining
  use, intrinsic :: iso_fortran_env, only: int64
  use millrace_c_functions
  use millrace_connections
  use millrace_conventions
  implicit none
  private
  public :: millrace_connect, millrace_fresh_job_id, millrace_while_waiting, join

  abstract interface
    ! Called about ten times a second while a call waits, and must not call the library. True fails the job.
    logical function millrace_while_waiting()
    end function
  end interface

  type :: callback
    procedure(millrace_while_waiting), pointer, nopass :: should_stop
  end type

  interface millrace_connect
    module procedure connect
  end interface

contains

  ! Without `size`, the job, rank and size come from the launcher's environment.
  type(millrace_connection) function connect(job, rank, size, contact, staging, transport, timeout_ms, &
                                             save_decompositions, while_waiting, stat, errmsg) result(io)
    integer, intent(in), optional :: rank, size
    include "connect.inc"

    io = join(job, rank, size, contact, staging, transport, timeout_ms, save_decompositions, while_waiting, &
              stat, errmsg)
  end function

  ! `id`, which needs `rank` and `size`, is added to the job's name.
  type(millrace_connection) function join(job, rank, size, contact, staging, transport, timeout_ms, &
                                          save_decompositions, while_waiting, stat, errmsg, id) result(io)
    integer, intent(in), optional :: rank, size
    include "connect.inc"
    character(*), intent(in), optional :: id
    type(c_connect_options) :: options
    character(:), allocatable, target :: c_job, c_contact, c_directory
    type(callback), pointer :: kept

    options%struct_size = c_sizeof(options)
    options%job = address_of(job, c_job)
    options%contact = address_of(contact, c_contact)
    options%save_decompositions = address_of(save_decompositions, c_directory)
    if (present(rank)) options%rank = rank
    if (present(size)) options%size = size
    if (present(staging)) then
      if (.not. widen(staging, "staging", options%staging, stat, errmsg)) return
      options%staging = max(options%staging, 1_int64)  ! too small, where C would take 0 as absent
    end if
    if (present(transport)) options%transport = transport
    if (present(timeout_ms)) options%timeout_ms = timeout_ms
    if (present(while_waiting)) then
      allocate (kept)  ! one pointer, never freed, because any copy of the connection may be the one that ends it
      kept%should_stop => while_waiting
      options%while_waiting = c_funloc(call_back)
      options%context = c_loc(kept)
    end if
    if (present(id)) then
      call check(c_connect_as(to_c(id), rank, size, options, io%handle), stat, errmsg)
    else
      call check(c_connect(options, io%handle), stat, errmsg)
    end if
  end function

  logical(c_bool) function call_back(context) bind(c, name="")
    type(c_ptr), value :: context
    type(callback), pointer :: kept

    call c_f_pointer(context, kept)
    call_back = kept%should_stop()
  end function

  ! A name that no other launch has.
  function millrace_fresh_job_id() result(id)
    character(:), allocatable :: id
    character(kind=c_char), target :: room(c_job_id_size)

    call check(c_fresh_job_id(room))
    id = from_c(c_loc(room))
  end function
end module
