! Moving a variable's values, whatever their kind.
module millrace_transfers
  use, intrinsic :: iso_fortran_env, only: int32, int64
  use millrace_attribute_owners
  use millrace_buffers
  use millrace_c_functions
  use millrace_constants
  use millrace_conventions
  use millrace_decompositions
  implicit none
  private
  public :: slab_of, write_buffer, read_buffer, pass_slab, count_slab, put_characters, get_characters, fetch_strings

  ! In C's order, and counted from 0. What the caller left out is not allocated.
  type :: slab
    integer(int64), allocatable :: start(:), count(:), stride(:)
  end type

  interface slab_of
    module procedure slab_of_int32, slab_of_int64
  end interface

contains

  type(slab) function slab_of_int32(start, count, stride) result(part)
    integer(int32), intent(in), optional :: start(:), count(:), stride(:)

    if (present(start)) part%start = reversed(int(start, int64)) - 1
    if (present(count)) part%count = reversed(int(count, int64))
    if (present(stride)) part%stride = reversed(int(stride, int64))
  end function

  type(slab) function slab_of_int64(start, count, stride) result(part)
    integer(int64), intent(in) :: start(:)
    integer(int64), intent(in), optional :: count(:), stride(:)

    allocate (part%start, source=reversed(max(start, 0_int64)) - 1)
    if (present(count)) part%count = reversed(count)
    if (present(stride)) part%stride = reversed(stride)
  end function

  subroutine write_buffer(variable, cells, values, region, stat, errmsg, record)
    include "buffered.inc"

    call pass_decomposed(c_write, c_write_region, variable, cells, values, region, stat, errmsg, record)
  end subroutine

  subroutine read_buffer(variable, cells, values, region, stat, errmsg, record)
    include "buffered.inc"

    call pass_decomposed(c_read, c_read_region, variable, cells, values, region, stat, errmsg, record)
  end subroutine

  subroutine pass_decomposed(by_record, by_region, variable, cells, values, region, stat, errmsg, record)
    procedure(c_write) :: by_record
    procedure(c_write_region) :: by_region
    include "buffered.inc"
    integer(int64) :: from_zero
    type(c_slab) :: c

    if (.not. (allocated(region%start) .or. allocated(region%count) .or. allocated(region%stride))) then
      if (.not. record_to_c(record, from_zero, stat, errmsg)) return
      call check(by_record(variable%handle, cells%handle, type_to_c(values%type), values%address, values%count, &
                           from_zero), stat, errmsg)
    else if (present(record)) then
      call refuse(millrace_error_invalid, "millrace: give either a record, or a start, count and stride", stat, errmsg)
    else if (translate(region, c, stat, errmsg)) then
      call check(by_region(variable%handle, cells%handle, type_to_c(values%type), values%address, values%count, c), &
                 stat, errmsg)
    end if
  end subroutine

  ! False if the slab was refused. Otherwise `c` points into it.
  logical function translate(part, c, stat, errmsg) result(valid)
    type(slab), intent(in), target :: part
    type(c_slab), intent(out) :: c
    include "outcome.inc"

    valid = .true.
    if (allocated(part%start)) call add(part%start, c%start)
    if (allocated(part%count)) call add(part%count, c%count)
    if (allocated(part%stride)) call add(part%stride, c%stride)
    if (.not. valid) then
      call refuse(millrace_error_invalid, "millrace: start, count and stride differ in size", stat, errmsg)
    else if (allocated(part%start)) then
      valid = all(part%start >= 0)
      if (.not. valid) call refuse(millrace_error_bounds, "millrace: start counts from 1", stat, errmsg)
    end if

  contains

    subroutine add(numbers, address)
      integer(int64), allocatable, intent(in), target :: numbers(:)
      type(c_ptr), intent(inout) :: address

      if (size(numbers) == 0) return
      valid = valid .and. (c%ndims == 0 .or. c%ndims == size(numbers))
      c%ndims = size(numbers)
      address = c_loc(numbers)
    end subroutine
  end function

  subroutine pass_slab(operation, variable, values, part, stat, errmsg)
    procedure(c_put) :: operation
    class(millrace_attributes), intent(in) :: variable
    type(buffer), intent(in) :: values
    type(slab), intent(in), target :: part
    include "outcome.inc"
    type(c_slab) :: c

    if (.not. translate(part, c, stat, errmsg)) return
    call check(operation(variable%handle, type_to_c(values%type), values%address, values%count, c), stat, errmsg)
  end subroutine

  integer(c_size_t) function count_slab(variable, part, stat, errmsg) result(elements)
    class(millrace_attributes), intent(in) :: variable
    type(slab), intent(in), target :: part
    include "outcome.inc"
    type(c_slab) :: c

    elements = 0
    if (.not. translate(part, c, stat, errmsg)) return
    call check(c_count(variable%handle, c, elements), stat, errmsg)
  end function

  ! Each element is a string, and its trailing blanks are dropped.
  subroutine put_characters(operation, variable, values, part, stat, errmsg)
    procedure(c_put) :: operation
    class(millrace_attributes), intent(in) :: variable
    character(*), intent(in), target :: values(..)
    type(slab), intent(in), target :: part
    include "outcome.inc"
    character(len(values)), pointer :: elements(:)
    type(c_ptr) :: first
    type(c_list), target :: list
    type(buffer) :: strings

    strings%count = size(values, kind=c_size_t)
    first = c_loc(values)
    call c_f_pointer(first, elements, [strings%count])
    if (rank(values) == 0) then
      strings = buffer(millrace_text, first, len_trim(elements(1)))
    else
      strings = buffer(millrace_string, list%address(elements, strings%count), strings%count)
    end if
    call pass_slab(operation, variable, strings, part, stat, errmsg)
  end subroutine

  ! Leaves no strings after a failure.
  subroutine fetch_strings(operation, variable, strings, part, stat, errmsg)
    procedure(c_get_strings) :: operation
    class(millrace_attributes), intent(in) :: variable
    type(millrace_line), allocatable, intent(out) :: strings(:)
    type(slab), intent(in), target :: part
    include "outcome.inc"
    type(c_slab) :: c
    type(c_ptr) :: block
    integer(c_size_t) :: fetched

    block = c_null_ptr
    fetched = 0
    if (translate(part, c, stat, errmsg)) then
      call check(operation(variable%handle, block, fetched, c), stat, errmsg)
    end if
    strings = taken_lines(block, fetched)
  end subroutine

  subroutine get_characters(operation, variable, values, part, stat, errmsg)
    procedure(c_get_strings) :: operation
    class(millrace_attributes), intent(in) :: variable
    character(*), intent(inout), target :: values(..)
    type(slab), intent(in), target :: part
    include "outcome.inc"
    character(len(values)), pointer :: elements(:)
    type(c_ptr) :: first
    type(millrace_line), allocatable :: strings(:)
    character(96) :: message
    integer :: i

    call fetch_strings(operation, variable, strings, part, stat, errmsg)
    if (failed(stat)) return
    if (size(strings) /= size(values)) then
      write (message, "('millrace: the slab has ', i0, ' strings, and the array has room for ', i0)") &
        size(strings), size(values)
      call refuse(millrace_error_invalid, trim(message), stat, errmsg)
      return
    end if
    first = c_loc(values)
    call c_f_pointer(first, elements, [size(values)])
    do i = 1, size(strings)
      call fit(strings(i)%text, elements(i), "a string", stat, errmsg)
      if (failed(stat)) return
    end do
  end subroutine

  pure logical function failed(stat)
    integer, intent(in), optional :: stat

    failed = .false.
    if (present(stat)) failed = stat /= millrace_ok
  end function
end module
