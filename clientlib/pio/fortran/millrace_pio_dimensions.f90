! The part of pio_nf that concerns a whole file and its dimensions.
module millrace_pio_dimensions
  use millrace_pio_c
  use pio_kinds, only: pio_offset_kind
  use pio_types
  implicit none
  private
  public :: pio_enddef, pio_redef, pio_set_fill, pio_inquire, pio_inq_unlimdim, pio_def_dim, pio_inq_dimid, &
      pio_inquire_dimension, pio_inq_dimname, pio_inq_dimlen

  interface pio_enddef
    module procedure enddef_by_id, enddef_of_file
  end interface
  interface pio_redef
    module procedure redef_by_id, redef_of_file
  end interface
  interface pio_set_fill
    module procedure set_fill_by_id, set_fill_of_file
  end interface
  interface pio_inquire
    module procedure inquire_by_id, inquire_of_file
  end interface
  interface pio_inq_unlimdim
    module procedure inq_unlimdim_by_id, inq_unlimdim_of_file
  end interface
  interface pio_def_dim
    module procedure def_long_dim_by_id, def_long_dim_of_file, def_dim_by_id, def_dim_of_file
  end interface
  interface pio_inq_dimid
    module procedure inq_dimid_by_id, inq_dimid_of_file
  end interface
  interface pio_inquire_dimension
    module procedure inquire_dimension_by_id, inquire_dimension_of_file
  end interface
  interface pio_inq_dimname
    module procedure inq_dimname_by_id, inq_dimname_of_file
  end interface
  interface pio_inq_dimlen
    module procedure inq_dimlen_by_id, inq_dimlen_of_file, inq_long_dimlen_by_id, inq_long_dimlen_of_file
  end interface

contains

  integer function enddef_by_id(ncid) result(status)
    integer, intent(in) :: ncid
    status = PIOc_enddef(ncid)
  end function

  integer function redef_by_id(ncid) result(status)
    integer, intent(in) :: ncid
    status = PIOc_redef(ncid)
  end function

  integer function set_fill_by_id(ncid, fillmode, old_mode) result(status)
    integer, intent(in) :: ncid, fillmode
    integer, intent(out) :: old_mode
    status = PIOc_set_fill(ncid, fillmode, old_mode)
  end function

  integer function inquire_by_id(ncid, ndimensions, nvariables, nattributes, unlimiteddimid) result(status)
    integer, intent(in) :: ncid
    integer, intent(out), optional :: ndimensions, nvariables, nattributes, unlimiteddimid
    integer :: dimensions, variables, attributes, unlimited
    status = PIOc_inq(ncid, dimensions, variables, attributes, unlimited)
    if (status /= pio_noerr) return
    if (present(ndimensions)) ndimensions = dimensions
    if (present(nvariables)) nvariables = variables
    if (present(nattributes)) nattributes = attributes
    if (present(unlimiteddimid)) unlimiteddimid = merge(unlimited + 1, -1, unlimited >= 0)
  end function

  integer function inq_unlimdim_by_id(ncid, unlimdim) result(status)
    integer, intent(in) :: ncid
    integer, intent(out) :: unlimdim
    status = inquire_by_id(ncid, unlimiteddimid=unlimdim)
  end function

  integer function def_long_dim_by_id(ncid, name, len, dimid) result(status)
    integer, intent(in) :: ncid
    character(*), intent(in) :: name
    integer(pio_offset_kind), intent(in) :: len
    integer, intent(out) :: dimid
    status = PIOc_def_dim(ncid, to_c(name), len, dimid)
    dimid = fortran_id(dimid, status)
  end function

  integer function def_dim_by_id(ncid, name, len, dimid) result(status)
    integer, intent(in) :: ncid, len
    character(*), intent(in) :: name
    integer, intent(out) :: dimid
    status = def_long_dim_by_id(ncid, name, int(len, pio_offset_kind), dimid)
  end function

  integer function inq_dimid_by_id(ncid, name, dimid) result(status)
    integer, intent(in) :: ncid
    character(*), intent(in) :: name
    integer, intent(inout) :: dimid
    integer :: found
    status = PIOc_inq_dimid(ncid, to_c(name), found)
    if (status == 0) dimid = fortran_id(found, status)
  end function

  integer function inquire_dimension_by_id(ncid, dimid, name, len) result(status)
    integer, intent(in) :: ncid, dimid
    character(*), intent(out), optional :: name
    integer, intent(out), optional :: len
    integer, parameter :: range_error = -60
    character(name_room) :: text
    integer(pio_offset_kind) :: length
    text = ""
    length = 0
    status = PIOc_inq_dim(ncid, dimid - 1, text, length)
    if (present(name)) name = from_c(text)
    if (present(len)) then
      len = int(min(length, int(huge(len), pio_offset_kind)))
      if (len /= length) status = range_error
    end if
  end function

  integer function inq_dimname_by_id(ncid, dimid, name) result(status)
    integer, intent(in) :: ncid, dimid
    character(*), intent(out) :: name
    status = inquire_dimension_by_id(ncid, dimid, name=name)
  end function

  integer function inq_dimlen_by_id(ncid, dimid, len) result(status)
    integer, intent(in) :: ncid, dimid
    integer, intent(out) :: len
    status = inquire_dimension_by_id(ncid, dimid, len=len)
  end function

  integer function inq_long_dimlen_by_id(ncid, dimid, len) result(status)
    integer, intent(in) :: ncid, dimid
    integer(pio_offset_kind), intent(out) :: len
    character(name_room) :: text
    status = PIOc_inq_dim(ncid, dimid - 1, text, len)
  end function

  ! The procedures _of_file and _of_handle that are not written above: see cmake/FortranOverloads.cmake.
  include "millrace_pio_dimensions_overloads.inc"
end module
