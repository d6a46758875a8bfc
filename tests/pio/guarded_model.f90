! The Fortran counterpart of guarded_model.c, with the same scenarios and the same means. Its own file operations
! are Fortran's statements and gfortran's intrinsics.
program guarded_model
  use, intrinsic :: iso_c_binding
  use mpi
  use pio
  implicit none

  interface
    ! From bare_calls.c.
    logical(c_bool) function is_there(path) bind(c)
      import
      character(kind=c_char), intent(in) :: path(*)
    end function
    subroutine put_there(path) bind(c)
      import
      character(kind=c_char), intent(in) :: path(*)
    end subroutine
    subroutine take_away(path) bind(c)
      import
      character(kind=c_char), intent(in) :: path(*)
    end subroutine
  end interface

  integer, parameter :: few = 12, many = 1200000, changes = 6, looks = 3, offset = pio_offset_kind
  character, parameter :: nul = c_null_char

  type system_t
    logical :: is_member
    integer :: cells, held
    type(iosystem_desc_t) :: io
    type(io_desc_t) :: map
  end type

  type(system_t), target :: first, second
  type(file_desc_t) :: file
  type(var_desc_t) :: variable
  integer :: rank, status
  character(20) :: scenario

  call mpi_init(status)
  call mpi_comm_rank(mpi_comm_world, rank, status)
  call get_command_argument(1, scenario)
  select case (scenario)
  case ("own_changes")
    call own_changes()
  case ("own_looks")
    call own_looks()
  case ("other_systems")
    call other_systems()
  case ("killed")
    call killed()
  case ("finalizing")
    call finalizing()
  case ("failing")
    call failing()
  case default
    call expect(.false., "a known scenario")
  end select
  call mpi_finalize(status)
  if (scenario == "finalizing") then
    if (.not. is_there("last.nc" // nul)) error stop 3
  end if

contains

  subroutine expect(condition, what)
    logical, intent(in) :: condition
    character(*), intent(in) :: what
    if (.not. condition) then
      write (0, *) "rank", rank, ": expected ", what
      call mpi_abort(mpi_comm_world, 3, status)
    end if
  end subroutine

  subroutine stall()
    call mpi_barrier(mpi_comm_world, status)
    call put_there("stall" // nul)
    call mpi_barrier(mpi_comm_world, status)
  end subroutine

  subroutine let_go_of(path)
    character(*), intent(in) :: path
    call expect(logical(.not. is_there(path // nul)), "no " // path // " yet")
    call take_away("stall" // nul)
  end subroutine

  subroutine start(system, lowest, size, cells)
    type(system_t), intent(inout) :: system
    integer, intent(in) :: lowest, size, cells
    integer :: comm, i
    system%is_member = rank >= lowest .and. rank < lowest + size
    system%cells = cells
    system%held = cells / size
    call mpi_comm_split(mpi_comm_world, merge(0, mpi_undefined, system%is_member), rank, comm, status)
    if (.not. system%is_member) return
    call pio_init(rank - lowest, comm, 1, 0, 1, pio_rearr_box, system%io)
    call pio_seterrorhandling(system%io, pio_bcast_error)
    call pio_initdecomp(system%io, pio_double, [cells], [((rank - lowest) * system%held + i, i = 1, system%held)], &
                        system%map)
  end subroutine

  subroutine create(system, path)
    type(system_t), intent(inout), target :: system
    character(*), intent(in) :: path
    integer :: iotype, x, time
    iotype = pio_iotype_pnetcdf
    call expect(pio_createfile(system%io, file, iotype, path, pio_clobber) == pio_noerr, "a new " // path)
    status = pio_def_dim(file, "time", pio_unlimited, time)
    status = pio_def_dim(file, "x", system%cells, x)
    status = pio_def_var(file, "T", pio_double, [x, time], variable)
    status = pio_enddef(file)
  end subroutine

  ! One record holds 7. Of several, each holds its number.
  subroutine output(system, path, records)
    type(system_t), intent(inout), target :: system
    character(*), intent(in) :: path
    integer, intent(in) :: records
    integer :: record
    if (system%is_member) then
      call create(system, path)
      do record = 1, records
        call pio_setframe(file, variable, int(record, offset))
        call pio_write_darray(file, variable, system%map, &
                              spread(dble(merge(7, record - 1, records == 1)), 1, system%held), status)
      end do
      call pio_closefile(file)
    end if
    call mpi_barrier(mpi_comm_world, status)
  end subroutine

  ! Each needs the file "old".
  logical function has_changed(which)
    integer, intent(in) :: which
    integer :: unit, outcome, started
    outcome = 0
    select case (which)
    case (1)
      open (newunit=unit, file="new", status="replace", iostat=outcome)
      if (outcome == 0) close (unit)
    case (2)
      open (newunit=unit, file="old", status="old", position="append", iostat=outcome)
      if (outcome == 0) close (unit)
    case (3)
      call rename("old", "new", outcome)
    case (4)
      call symlnk("old", "new", outcome)
    case (5)
      open (newunit=unit, file="old", action="read")
      close (unit, status="delete", iostat=outcome)
    case default
      call execute_command_line("true", exitstat=outcome, cmdstat=started)
      outcome = abs(outcome) + abs(started)
    end select
    has_changed = outcome == 0
  end function

  logical function finds(which, path)
    integer, intent(in) :: which
    character(*), intent(in) :: path
    integer :: unit, outcome
    select case (which)
    case (0)
      inquire (file=path, exist=finds)
    case (1)
      inquire (file=path, size=outcome)
      finds = outcome > 0
    case default
      open (newunit=unit, file=path, status="old", action="read", iostat=outcome)
      finds = outcome == 0
    end select
  end function

  function name_of(kind, number) result(name)
    character(*), intent(in) :: kind
    integer, intent(in) :: number
    character(:), allocatable :: name
    name = kind // achar(iachar("0") + number) // ".nc"
  end function

  subroutine own_changes()
    integer :: which
    call start(first, 0, 2, few)
    do which = 1, changes
      call stall()
      call output(first, name_of("change", which), 1)
      if (rank /= mod(which, 3)) cycle
      call put_there("old" // nul)
      call take_away("new" // nul)
      call let_go_of(name_of("change", which))
      call expect(has_changed(which), "the operation to succeed")
      call expect(logical(is_there(name_of("change", which) // nul)), name_of("change", which))
    end do
  end subroutine

  subroutine own_looks()
    integer :: which
    call start(first, 0, 2, few)
    do which = 0, 2 * looks - 1
      call stall()
      call output(first, name_of("look", which), 1)
      if (rank /= merge(1, 3, which < looks)) cycle
      call expect(.not. finds(0, "absent"), "no wait for another file")
      call let_go_of(name_of("look", which))
      call expect(finds(mod(which, looks), name_of("look", which)), name_of("look", which))
    end do
  end subroutine

  subroutine other_systems()
    integer :: iotype, records
    call start(first, 0, 2, many)
    call start(second, 2, 2, few)
    call output(first, "history.nc", 3)
    call output(second, "restart.nc", 1)
    if (rank == 3) then
      call expect(finds(0, "restart.nc"), "the restart")
      call expect(logical(is_there("history.nc" // nul)), "the history before it")
    end if
    call output(first, "again.nc", 3)
    if (.not. second%is_member) return
    iotype = pio_iotype_pnetcdf
    call expect(pio_openfile(second%io, file, iotype, "again.nc", pio_nowrite) == pio_noerr, "again.nc")
    status = pio_inq_dimlen(file, 1, records)
    call expect(records == 3, "all its records")
  end subroutine

  subroutine killed()
    call start(first, 0, 4, many)
    call output(first, "first.nc", 1)
    call expect(finds(0, "first.nc"), "first.nc")
    call stall()
    call output(first, "history.nc", 3)
    call kill(getpid(), 9)
  end subroutine

  subroutine finalizing()
    call start(first, 0, 4, few)
    call stall()
    call output(first, "last.nc", 1)
    call pio_finalize(first%io, status)
    call mpi_barrier(mpi_comm_world, status)
    if (rank == 0) call let_go_of("last.nc")
  end subroutine

  subroutine failing()
    integer :: which, iotype
    call start(first, 0, 3, few)
    call put_there("old" // nul)
    call put_there("fail-flush" // nul)
    call stall()
    call output(first, "lost.nc", 1)
    call take_away("stall" // nul)
    call expect(.not. finds(0, "lost.nc"), "no lost.nc")
    do which = 1, changes
      call expect(.not. has_changed(which), "a refusal")
    end do
    iotype = pio_iotype_pnetcdf
    if (first%is_member) then
      call expect(pio_createfile(first%io, file, iotype, "later.nc", pio_clobber) /= pio_noerr, "no later.nc")
    end if
    call mpi_barrier(mpi_comm_world, status)
    if (rank == 0) then
      write (*, "(a)") "holding"
      flush (6)
      read (*, *)
    end if
    call mpi_barrier(mpi_comm_world, status)
    ! Open MPI's launcher can crash if one rank aborts while another waits in mpi_finalize.
    if (.not. first%is_member) call sleep(huge(1))
  end subroutine

end program
