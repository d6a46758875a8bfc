! What files, groups and variables have in common. Rank 0's values are the ones stored.
module millrace_attribute_owners
  use, intrinsic :: iso_fortran_env
  use millrace_buffers
  use millrace_c_functions
  use millrace_constants
  use millrace_conventions
  implicit none
  private
  public :: millrace_attributes

  type, abstract :: millrace_attributes
    type(c_handle) :: handle
  contains
    procedure :: remove_attribute, attribute_names, has_attribute, attribute_type, attribute_size
    procedure :: attribute_text, attribute_strings
    generic :: set_attribute => store_int8, store_int16, store_int32, store_int64, store_real32, store_real64, &
      store_text, store_strings
    procedure, private :: store_int8, store_int16, store_int32, store_int64, store_real32, store_real64, &
      store_text, store_strings
    generic :: get_attribute => load_int8, load_int16, load_int32, load_int64, load_real32, load_real64, load_text
    procedure, private :: load_int8, load_int16, load_int32, load_int64, load_real32, load_real64, load_text
  end type

contains

  subroutine remove_attribute(self, name, stat, errmsg)
    include "attribute.inc"

    call check(c_remove_attribute(self%handle, to_c(name)), stat, errmsg)
  end subroutine

  function attribute_names(self) result(names)
    class(millrace_attributes), intent(in) :: self
    type(millrace_line), allocatable :: names(:)
    type(c_ptr) :: block
    integer(c_size_t) :: count

    call check(c_attribute_names(self%handle, block, count))
    names = taken_lines(block, count)
  end function

  logical function has_attribute(self, name)
    class(millrace_attributes), intent(in) :: self
    character(*), intent(in) :: name
    integer(c_int) :: status, type
    integer(c_size_t) :: count

    status = c_inquire_attribute(self%handle, to_c(name), type, count)
    has_attribute = status /= millrace_error_not_found
    if (has_attribute) call check(status)
  end function

  integer function attribute_type(self, name, stat, errmsg)
    include "attribute.inc"
    integer(c_int) :: type
    integer(c_size_t) :: count

    type = 0
    call check(c_inquire_attribute(self%handle, to_c(name), type, count), stat, errmsg)
    attribute_type = type_from_c(type)
  end function

  ! Its numbers, characters or strings.
  integer function attribute_size(self, name, stat, errmsg)
    include "attribute.inc"
    integer(c_int) :: type
    integer(c_size_t) :: count

    count = 0
    call check(c_inquire_attribute(self%handle, to_c(name), type, count), stat, errmsg)
    attribute_size = int(count)
  end function

  function attribute_text(self, name, stat, errmsg) result(text)
    include "attribute.inc"
    character(:), allocatable :: text
    type(c_ptr) :: block

    block = c_null_ptr
    call check(c_get_attribute_text(self%handle, to_c(name), block), stat, errmsg)
    text = taken_text(block)
  end function

  function attribute_strings(self, name, stat, errmsg) result(strings)
    include "attribute.inc"
    type(millrace_line), allocatable :: strings(:)
    type(c_ptr) :: block
    integer(c_size_t) :: count

    block = c_null_ptr
    count = 0
    call check(c_get_attribute_strings(self%handle, to_c(name), block, count), stat, errmsg)
    strings = taken_lines(block, count)
  end function

  subroutine pass(operation, self, name, values, stat, errmsg)
    procedure(c_set_attribute) :: operation
    type(buffer), intent(in) :: values
    include "attribute.inc"

    call check(operation(self%handle, to_c(name), type_to_c(values%type), values%address, values%count), stat, errmsg)
  end subroutine

  subroutine store_text(self, name, values, stat, errmsg)
    character(*), intent(in), target :: values
    include "attribute.inc"

    call pass(c_set_attribute, self, name, buffer(millrace_text, c_loc(values), len_trim(values)), stat, errmsg)
  end subroutine

  subroutine store_strings(self, name, values, stat, errmsg)
    character(*), intent(in) :: values(:)
    include "attribute.inc"
    type(c_list), target :: list
    integer(c_size_t) :: count

    count = size(values)
    call pass(c_set_attribute, self, name, buffer(millrace_string, list%address(values, count), count), stat, errmsg)
  end subroutine

  subroutine load_text(self, name, values, stat, errmsg)
    character(*), intent(inout) :: values
    include "attribute.inc"
    type(c_ptr) :: block
    integer(c_int) :: status

    status = c_get_attribute_text(self%handle, to_c(name), block)
    call check(status, stat, errmsg)
    if (status == millrace_ok) call fit(taken_text(block), values, "attribute '" // trim(name) // "'", stat, errmsg)
  end subroutine

  include "attribute_numbers.inc"
end module
