! A caller's values on their way to C: a type, an address and a count.
!
! Public procedures take an array by its own kind and of assumed rank, and leave it to the compiler to make a
! section contiguous. One polymorphic argument would be shorter, but through it gfortran 12 silently passes the
! wrong elements of a section such as `cells%temperature`.
module millrace_buffers
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env
  use millrace_constants
  implicit none
  private
  public :: buffer, buffer_of, buffer_of_text, buffer_of_number

  type :: buffer
    integer(c_int) :: type = 0
    type(c_ptr) :: address = c_null_ptr
    integer(c_size_t) :: count = 0
  end type

contains

  ! `values` must be contiguous, and a target.
  type(buffer) function buffer_of(type, values)
    integer(c_int), intent(in) :: type
    type(*), intent(in), target :: values(..)

    buffer_of%type = type
    buffer_of%count = size(values, kind=c_size_t)
    if (buffer_of%count > 0) buffer_of%address = c_loc(values)
  end function

  type(buffer) function buffer_of_text(values) result(text)
    character(*), intent(in), target :: values(..)

    text%type = millrace_text
    text%count = size(values, kind=c_size_t) * len(values)
    if (text%count > 0) text%address = c_loc(values)
  end function

  ! The type is 0 if `number` is none of netCDF's.
  type(buffer) function buffer_of_number(number) result(one)
    class(*), intent(in), target :: number

    select type (number)
    type is (integer(int8))
      one = buffer(millrace_int8, c_loc(number), 1)
    type is (integer(int16))
      one = buffer(millrace_int16, c_loc(number), 1)
    type is (integer(int32))
      one = buffer(millrace_int32, c_loc(number), 1)
    type is (integer(int64))
      one = buffer(millrace_int64, c_loc(number), 1)
    type is (real(real32))
      one = buffer(millrace_real32, c_loc(number), 1)
    type is (real(real64))
      one = buffer(millrace_real64, c_loc(number), 1)
    end select
  end function
end module
