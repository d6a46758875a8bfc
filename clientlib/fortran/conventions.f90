! Between Fortran's conventions and C's: failures, strings, the order of dimensions, and counting from 1.
module millrace_conventions
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: int32, int64
  use millrace_c_functions, only: c_error_message, c_no_record
  use millrace_constants
  implicit none
  private
  public :: millrace_line, c_list, check, refuse, to_c, from_c, taken_text, taken_lines, fit, widen, reversed
  public :: address_of, record_to_c, type_to_c, type_from_c

  ! One of a list of strings that differ in length.
  type :: millrace_line
    character(:), allocatable :: text
  end type

  ! Strings as C takes them. It must be a target, and outlive the call that gets its address.
  type :: c_list
    character(kind=c_char), allocatable :: characters(:)
    type(c_ptr), allocatable :: pointers(:)
  contains
    procedure :: address => list_address
  end type

  interface
    integer(c_size_t) function c_strlen(text) bind(c, name="strlen")
      import
      type(c_ptr), value :: text
    end function

    subroutine c_free(block) bind(c, name="free")
      import
      type(c_ptr), value :: block
    end subroutine

    subroutine c_write_descriptor(descriptor, bytes, count) bind(c, name="write")
      import
      integer(c_int), value :: descriptor
      character(kind=c_char), intent(in) :: bytes(*)
      integer(c_size_t), value :: count
    end subroutine
  end interface

contains

  ! Reports the status of a call to C.
  subroutine check(status, stat, errmsg)
    integer(c_int), intent(in) :: status
    include "outcome.inc"

    if (status == millrace_ok) then
      if (present(stat)) stat = millrace_ok
    else if (status == millrace_error_bounds) then
      call refuse(status, from_c(c_error_message()) // " (in C's terms: from 0, slowest dimension first)", &
                  stat, errmsg)
    else
      call refuse(status, from_c(c_error_message()), stat, errmsg)
    end if
  end subroutine

  ! As with ALLOCATE, a failure that has no `stat` to go to stops the program.
  subroutine refuse(status, message, stat, errmsg)
    integer(c_int), intent(in) :: status
    character(*), intent(in) :: message
    include "outcome.inc"
    character(:), allocatable :: shown

    if (.not. present(stat)) then
      shown = printable(message)
      ! The failing call may be within the model's own WRITE to error_unit, which a second one would wait for.
      call c_write_descriptor(2_c_int, shown // new_line("a"), len(shown, c_size_t) + 1)
      error stop 1
    end if
    stat = status
    if (present(errmsg)) errmsg = message
  end subroutine

  ! Control characters become \x1b and the like, for the messages that do not come from the C library.
  function printable(text) result(shown)
    character(*), intent(in) :: text
    character(:), allocatable :: shown
    character(*), parameter :: digits = "0123456789abcdef"
    integer :: at, high, low

    shown = ""
    do at = 1, len(text)
      high = ichar(text(at:at)) / 16 + 1
      low = mod(ichar(text(at:at)), 16) + 1
      if (text(at:at) < " " .or. text(at:at) == achar(127)) then
        shown = shown // achar(92) // "x" // digits(high:high) // digits(low:low)
      else
        shown = shown // text(at:at)
      end if
    end do
  end function

  pure function to_c(text)
    character(*), intent(in) :: text
    character(len_trim(text) + 1, c_char) :: to_c

    to_c = trim(text) // c_null_char
  end function

  ! NULL if `text` is absent. `copy` must be a target, and outlive the call that gets its address.
  type(c_ptr) function address_of(text, copy)
    character(*), intent(in), optional :: text
    character(:), allocatable, intent(out), target :: copy

    address_of = c_null_ptr
    if (present(text)) then
      copy = to_c(text)
      address_of = c_loc(copy)
    end if
  end function

  function from_c(address) result(text)
    type(c_ptr), intent(in) :: address
    character(:), allocatable :: text
    character(kind=c_char), pointer :: characters(:)

    if (c_associated(address)) then
      call c_f_pointer(address, characters, [c_strlen(address)])
      allocate (character(size(characters)) :: text)
      text(:) = transfer(characters, text)
    else
      text = ""
    end if
  end function

  ! These two free the block that C allocated.
  function taken_text(block) result(text)
    type(c_ptr), intent(in) :: block
    character(:), allocatable :: text

    text = from_c(block)
    call c_free(block)
  end function

  function taken_lines(block, count) result(lines)
    type(c_ptr), intent(in) :: block
    integer(c_size_t), intent(in) :: count
    type(millrace_line), allocatable :: lines(:)
    type(c_ptr), pointer :: pointers(:)
    integer(c_size_t) :: i

    allocate (lines(count))
    if (count > 0) call c_f_pointer(block, pointers, [count])
    do i = 1, count
      lines(i)%text = from_c(pointers(i))
    end do
    call c_free(block)
  end function

  ! An assignment that refuses to cut anything off.
  subroutine fit(text, room, what, stat, errmsg)
    character(*), intent(in) :: text, what
    character(*), intent(inout) :: room
    include "outcome.inc"
    character(64) :: lengths

    if (len_trim(text) > len(room)) then
      write (lengths, "(' has ', i0, ' characters, and there is room for ', i0)") len_trim(text), len(room)
      call refuse(millrace_error_range, "millrace: " // what // trim(lengths), stat, errmsg)
    else
      room = text
      if (present(stat)) stat = millrace_ok
    end if
  end subroutine

  ! Takes the strings without their trailing blanks, and ends the list with NULL.
  type(c_ptr) function list_address(self, strings, count)
    class(c_list), intent(inout), target :: self
    character(*), intent(in) :: strings(*)
    integer(c_size_t), intent(in) :: count
    integer(c_size_t) :: i, first, length

    allocate (self%characters(count * (len(strings) + 1)), self%pointers(count + 1))
    first = 1
    do i = 1, count
      length = len_trim(strings(i)) + 1
      self%characters(first:first + length - 1) = transfer(to_c(strings(i)), c_null_char, length)
      self%pointers(i) = c_loc(self%characters(first))
      first = first + length
    end do
    self%pointers(count + 1) = c_null_ptr
    list_address = c_loc(self%pointers)
  end function

  ! Lets an optional argument be of either kind; false if it was refused. Only for scalars: buffers.f90 says why.
  logical function widen(given, what, number, stat, errmsg) result(valid)
    class(*), intent(in) :: given
    character(*), intent(in) :: what
    integer(int64), intent(out) :: number
    include "outcome.inc"

    valid = .true.
    select type (given)
    type is (integer(int32))
      number = given
    type is (integer(int64))
      number = given
    class default
      number = 0
      valid = .false.
      call refuse(millrace_error_invalid, "millrace: " // what // " must be an int32 or an int64", stat, errmsg)
    end select
  end function

  ! False if the record was refused.
  logical function record_to_c(record, from_zero, stat, errmsg) result(valid)
    class(*), intent(in), optional :: record
    integer(int64), intent(out) :: from_zero
    include "outcome.inc"
    integer(int64) :: from_one

    valid = .true.
    from_zero = c_no_record
    if (.not. present(record)) return
    valid = widen(record, "record", from_one, stat, errmsg)
    if (.not. valid) return
    valid = from_one >= 1
    if (valid) then
      from_zero = from_one - 1
    else
      call refuse(millrace_error_bounds, "millrace: records count from 1", stat, errmsg)
    end if
  end function

  ! In both of these, 0 stands for no type.
  pure integer(c_int) function type_to_c(type)
    integer, intent(in) :: type

    type_to_c = 0
    if (type >= millrace_int8 .and. type <= millrace_string) type_to_c = type - millrace_int8 + 1
  end function

  pure integer function type_from_c(type)
    integer(c_int), intent(in) :: type

    type_from_c = merge(0, millrace_int8 + type - 1, type == 0)
  end function

  ! One number for each dimension, in the other language's order.
  pure function reversed(extents)
    integer(int64), intent(in) :: extents(:)
    integer(int64) :: reversed(size(extents))

    reversed = extents(size(extents):1:-1)
  end function
end module
