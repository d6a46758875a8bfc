! The body of a module that moves values of one type, ELEMENT, whose number in netCDF is XTYPE.
  use millrace_pio_c
  use pio_kinds
  use pio_types
  implicit none
  private
  public :: put_att, get_att, put_var, get_var, inq_var_fill

  integer, parameter :: none(1) = 0

  interface put_att
    module procedure put_att_by_id, put_att_of_file, put_att_of_handle
  end interface
  interface get_att
    module procedure get_att_by_id, get_att_of_file, get_att_of_handle
  end interface
  interface put_var
    module procedure put_whole, put_whole_of_handle, put_one, put_one_of_handle, put_slab, put_slab_of_handle
  end interface
  interface get_var
    module procedure get_whole, get_whole_of_handle, get_one, get_one_of_handle, get_slab, get_slab_of_handle
  end interface
  interface inq_var_fill
    module procedure get_fill
  end interface

#ifndef IS_TEXT
  public :: pio_write_darray, pio_read_darray

  interface pio_write_darray
    module procedure write_array
  end interface
  interface pio_read_darray
    module procedure read_array
  end interface
#endif

contains

  ! Every caller has `values` contiguous already, so this is never the address of a copy made for this call.
  type(buffer_t) function buffer_of(values)
    ELEMENT, intent(in), target :: values(..)
    buffer_of = buffer_t(c_loc(values), size(values, kind=c_size_t), 1, XTYPE)
#ifdef IS_TEXT
    buffer_of%length = len(values)
#endif
  end function

  integer function put_att_by_id(ncid, varid, name, values) result(status)
    integer, intent(in) :: ncid, varid
    character(*), intent(in) :: name
    ELEMENT, intent(in), target, contiguous :: values(..)
    status = millrace_pio_put_att(ncid, varid, to_c(name), buffer_of(values))
  end function

  integer function put_att_of_file(file, varid, name, value) result(status)
    type(file_desc_t), intent(in) :: file
    integer, intent(in) :: varid
    character(*), intent(in) :: name
    ELEMENT, intent(in), target, contiguous :: value(..)
    status = put_att_by_id(file%fh, varid, name, value)
  end function

  integer function put_att_of_handle(file, vdesc, name, values) result(status)
    type(file_desc_t), intent(in) :: file
    type(var_desc_t), intent(in) :: vdesc
    character(*), intent(in) :: name
    ELEMENT, intent(in), target, contiguous :: values(..)
    status = put_att_by_id(file%fh, vdesc%varid, name, values)
  end function

  integer function put_whole(file, varid, ival) result(status)
    type(file_desc_t), intent(in) :: file
    integer, intent(in) :: varid
    ELEMENT, intent(in), target, contiguous :: ival(..)
    status = millrace_pio_put(file%fh, varid, -1, none, 0, none, buffer_of(ival))
  end function

  ! `ival` is a scalar. It is of any rank only so that the compiler can tell this from put_whole.
  integer function put_one(file, varid, index, ival) result(status)
    type(file_desc_t), intent(in) :: file
    integer, intent(in) :: varid, index(:)
    ELEMENT, intent(in), target, contiguous :: ival(..)
    status = millrace_pio_put(file%fh, varid, size(index), index, -1, none, buffer_of(ival))
  end function

  integer function put_slab(file, varid, start, count, ival) result(status)
    type(file_desc_t), intent(in) :: file
    integer, intent(in) :: varid, start(:), count(:)
    ELEMENT, intent(in), target, contiguous :: ival(..)
    status = millrace_pio_put(file%fh, varid, size(start), start, size(count), count, buffer_of(ival))
  end function

  integer function get_att_by_id(ncid, varid, name, values) result(status)
    integer, intent(in) :: ncid, varid
    character(*), intent(in) :: name
    ELEMENT, intent(inout), target, contiguous :: values(..)
    status = millrace_pio_get_att(ncid, varid, to_c(name), buffer_of(values))
  end function

  integer function get_whole(file, varid, ival) result(status)
    type(file_desc_t), intent(in) :: file
    integer, intent(in) :: varid
    ELEMENT, intent(inout), target, contiguous :: ival(..)
    status = millrace_pio_get(file%fh, varid, -1, none, 0, none, buffer_of(ival))
  end function

  integer function get_one(file, varid, index, ival) result(status)
    type(file_desc_t), intent(in) :: file
    integer, intent(in) :: varid, index(:)
    ELEMENT, intent(inout), target, contiguous :: ival(..)
    status = millrace_pio_get(file%fh, varid, size(index), index, -1, none, buffer_of(ival))
  end function

  integer function get_slab(file, varid, start, count, ival) result(status)
    type(file_desc_t), intent(in) :: file
    integer, intent(in) :: varid, start(:), count(:)
    ELEMENT, intent(inout), target, contiguous :: ival(..)
    status = millrace_pio_get(file%fh, varid, size(start), start, size(count), count, buffer_of(ival))
  end function

  integer function get_fill(file, vdesc, no_fill, fillvalue) result(status)
    type(file_desc_t), intent(in) :: file
    type(var_desc_t), intent(in) :: vdesc
    integer, intent(out) :: no_fill
    ELEMENT, intent(out), target :: fillvalue
    status = millrace_pio_get_fill(file%fh, vdesc%varid, no_fill, buffer_of(fillvalue))
  end function

#ifndef IS_TEXT
  subroutine write_array(file, vardesc, iodesc, array, iostat, fillval)
    type(file_desc_t), intent(in) :: file
    type(var_desc_t), intent(in) :: vardesc
    type(io_desc_t), intent(in) :: iodesc
    ELEMENT, intent(in), target, contiguous :: array(..)
    integer, intent(out) :: iostat
    ELEMENT, intent(in), target, optional :: fillval
    type(c_ptr) :: fill
    fill = c_null_ptr
    if (present(fillval)) fill = c_loc(fillval)
    iostat = millrace_pio_write(file%fh, vardesc%varid, iodesc%ioid, buffer_of(array), fill)
  end subroutine

  subroutine read_array(file, vardesc, iodesc, array, iostat)
    type(file_desc_t), intent(in) :: file
    type(var_desc_t), intent(in) :: vardesc
    type(io_desc_t), intent(in) :: iodesc
    ELEMENT, intent(inout), target, contiguous :: array(..)
    integer, intent(out) :: iostat
    iostat = millrace_pio_read(file%fh, vardesc%varid, iodesc%ioid, buffer_of(array))
  end subroutine
#endif

  ! The procedures _of_file and _of_handle that are not written above: see cmake/FortranOverloads.cmake.
#include "transfers_overloads.inc"
#undef ELEMENT
#undef XTYPE
