! Ending the program, and decomposition files.
module pio_support
  use, intrinsic :: iso_fortran_env, only: error_unit
  use millrace_pio_c
  use pio_kinds, only: pio_offset_kind
  use pio_types, only: io_desc_t, iosystem_desc_t, pio_noerr
  implicit none
  private
  public :: piodie, checkmpireturn, pio_readdof, pio_writedof, pio_write_nc_dof

  ! A model may set and test these. The library ignores them.
  logical, public :: debug = .false., debugio = .false., debugasync = .false.

contains

  subroutine piodie(file, line, msg, ival1, msg2, ival2, msg3, ival3, mpirank)
    character(*), intent(in) :: file
    integer, intent(in) :: line
    character(*), intent(in), optional :: msg, msg2, msg3
    integer, intent(in), optional :: ival1, ival2, ival3, mpirank
    write (error_unit, "(a, ':', i0, ':')", advance="no") trim(file), line
    if (present(mpirank)) call say("rank", mpirank)
    call say(msg, ival1)
    call say(msg2, ival2)
    call say(msg3, ival3)
    write (error_unit, "()")
    flush (error_unit)
    call millrace_pio_abort()
  end subroutine

  subroutine say(words, number)
    character(*), intent(in), optional :: words
    integer, intent(in), optional :: number
    if (present(words)) write (error_unit, "(1x, a)", advance="no") trim(words)
    if (present(number)) write (error_unit, "(1x, i0)", advance="no") number
  end subroutine

  ! A failure ends the program only if the caller says where it is.
  subroutine checkmpireturn(locmesg, errcode, file, line)
    character(*), intent(in) :: locmesg
    integer, intent(in) :: errcode
    character(*), intent(in), optional :: file
    integer, intent(in), optional :: line
    if (errcode == 0) return
    if (present(file) .and. present(line)) call piodie(file, line, locmesg, msg2="MPI error", ival2=errcode)
    write (error_unit, "(a, ' MPI error ', i0)") trim(locmesg), errcode
  end subroutine

  subroutine pio_writedof(file, gdims, dof, comm)
    character(*), intent(in) :: file
    integer, intent(in) :: gdims(:), comm
    integer(pio_offset_kind), intent(in) :: dof(:)
    call millrace_pio_report( &
      millrace_pio_write_map(to_c(file), size(gdims), gdims, size(dof, kind=pio_offset_kind), dof, comm))
  end subroutine

  ! Allocates `gdims` and `dof`, which are null after a failure.
  subroutine pio_readdof(file, ndims, gdims, dof, comm)
    character(*), intent(in) :: file
    integer, intent(out) :: ndims
    integer, pointer, intent(out) :: gdims(:)
    integer(pio_offset_kind), pointer, intent(out) :: dof(:)
    integer, intent(in) :: comm
    type(c_ptr) :: c_lengths, c_map
    integer, pointer :: lengths(:)
    integer(pio_offset_kind), pointer :: map(:)
    integer(pio_offset_kind) :: held
    integer :: status
    nullify (gdims, dof)
    ndims = 0
    status = millrace_pio_read_map(to_c(file), ndims, c_lengths, held, c_map, comm)
    call millrace_pio_report(status)
    if (status /= pio_noerr) return
    call c_f_pointer(c_lengths, lengths, [ndims])
    call c_f_pointer(c_map, map, [held])
    allocate (gdims(ndims), source=lengths)
    allocate (dof(held), source=map)
    call c_free(c_lengths)
    call c_free(c_map)
  end subroutine

  subroutine pio_write_nc_dof(ios, filename, cmode, iodesc, ret, title, history, fortran_order)
    type(iosystem_desc_t), intent(in) :: ios
    character(*), intent(in) :: filename
    integer, intent(in) :: cmode
    type(io_desc_t), intent(in) :: iodesc
    integer, intent(out) :: ret
    character(*), intent(in), optional :: title, history
    logical, intent(in), optional :: fortran_order
    integer :: order
    order = 0
    if (present(fortran_order)) order = merge(1, 0, fortran_order)
    ret = PIOc_write_nc_decomp(ios%iosysid, to_c(filename), cmode, iodesc%ioid, note(title), note(history), order)
  end subroutine

  function note(text)
    character(*), intent(in), optional :: text
    character(:), allocatable :: note
    note = c_null_char
    if (present(text)) note = to_c(text)
  end function
end module
