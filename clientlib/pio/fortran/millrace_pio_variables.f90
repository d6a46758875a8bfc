! The part of pio_nf that defines variables, and asks about them and their attributes.
module millrace_pio_variables
  use millrace_pio_c
  use pio_kinds, only: pio_offset_kind
  use pio_types
  implicit none
  private
  public :: pio_def_var, pio_inq_varid, pio_inq_varname, pio_inq_vartype, pio_inq_varndims, pio_inq_varnatts, &
      pio_inq_vardimid, pio_inquire_variable, pio_inq_att, pio_inq_attlen, pio_inq_attname, pio_copy_att

  interface pio_def_var
    module procedure def_array_by_id, def_array_of_file, def_scalar_by_id, def_scalar_of_file
  end interface
  interface pio_inq_varid
    module procedure inq_varid_by_id, inq_varid_of_file, inq_handle
  end interface
  interface pio_inq_varname
    module procedure inq_varname_by_id, inq_varname_of_file, inq_varname_of_handle
  end interface
  interface pio_inq_vartype
    module procedure inq_vartype_by_id, inq_vartype_of_file, inq_vartype_of_handle
  end interface
  interface pio_inq_varndims
    module procedure inq_varndims_by_id, inq_varndims_of_file, inq_varndims_of_handle
  end interface
  interface pio_inq_varnatts
    module procedure inq_varnatts_by_id, inq_varnatts_of_file, inq_varnatts_of_handle
  end interface
  interface pio_inq_vardimid
    module procedure inq_vardimid_by_id, inq_vardimid_of_file, inq_vardimid_of_handle
  end interface
  interface pio_inquire_variable
    module procedure inquire_variable_by_id, inquire_variable_of_file, inquire_variable_of_handle
  end interface
  interface pio_inq_att
    module procedure inq_att_by_id, inq_att_of_file, inq_att_of_handle
  end interface
  interface pio_inq_attlen
    module procedure inq_attlen_by_id, inq_attlen_of_file, inq_attlen_of_handle
  end interface
  interface pio_inq_attname
    module procedure inq_attname_by_id, inq_attname_of_file, inq_attname_of_handle
  end interface

contains

  integer function def_array_by_id(ncid, name, type, dimids, varid) result(status)
    integer, intent(in) :: ncid, type, dimids(:)
    character(*), intent(in) :: name
    integer, intent(out) :: varid
    status = PIOc_def_var(ncid, to_c(name), type, size(dimids), dimids(size(dimids):1:-1) - 1, varid)
    varid = fortran_id(varid, status)
  end function

  integer function def_array_of_file(file, name, type, dimids, vardesc) result(status)
    type(file_desc_t), intent(in) :: file
    character(*), intent(in) :: name
    integer, intent(in) :: type, dimids(:)
    type(var_desc_t), intent(inout) :: vardesc
    status = def_array_by_id(file%fh, name, type, dimids, vardesc%varid)
    vardesc%ncid = file%fh
  end function

  integer function def_scalar_by_id(ncid, name, type, varid) result(status)
    integer, intent(in) :: ncid, type
    character(*), intent(in) :: name
    integer, intent(out) :: varid
    status = def_array_by_id(ncid, name, type, [integer ::], varid)
  end function

  integer function def_scalar_of_file(file, name, type, vardesc) result(status)
    type(file_desc_t), intent(in) :: file
    character(*), intent(in) :: name
    integer, intent(in) :: type
    type(var_desc_t), intent(inout) :: vardesc
    status = def_array_of_file(file, name, type, [integer ::], vardesc)
  end function

  integer function inq_varid_by_id(ncid, name, varid) result(status)
    integer, intent(in) :: ncid
    character(*), intent(in) :: name
    integer, intent(inout) :: varid
    integer :: found
    status = PIOc_inq_varid(ncid, to_c(name), found)
    if (status == 0) varid = fortran_id(found, status)
  end function

  integer function inq_handle(file, name, vardesc) result(status)
    type(file_desc_t), intent(in) :: file
    character(*), intent(in) :: name
    type(var_desc_t), intent(inout) :: vardesc
    status = inq_varid_by_id(file%fh, name, vardesc%varid)
    vardesc%ncid = file%fh
  end function

  integer function inq_varname_by_id(ncid, varid, name) result(status)
    integer, intent(in) :: ncid, varid
    character(*), intent(out) :: name
    character(name_room) :: text
    text = ""
    status = PIOc_inq_varname(ncid, varid - 1, text)
    name = from_c(text)
  end function

  integer function inq_vartype_by_id(ncid, varid, type) result(status)
    integer, intent(in) :: ncid, varid
    integer, intent(out) :: type
    status = PIOc_inq_vartype(ncid, varid - 1, type)
  end function

  integer function inq_varndims_by_id(ncid, varid, ndims) result(status)
    integer, intent(in) :: ncid, varid
    integer, intent(out) :: ndims
    status = PIOc_inq_varndims(ncid, varid - 1, ndims)
  end function

  integer function inq_varnatts_by_id(ncid, varid, natts) result(status)
    integer, intent(in) :: ncid, varid
    integer, intent(out) :: natts
    status = PIOc_inq_varnatts(ncid, varid - 1, natts)
  end function

  integer function inq_vardimid_by_id(ncid, varid, dimids) result(status)
    integer, intent(in) :: ncid, varid
    integer, intent(inout) :: dimids(:)
    integer, allocatable :: slowest_first(:)
    integer :: ndims, d
    status = PIOc_inq_varndims(ncid, varid - 1, ndims)
    if (status /= pio_noerr) return
    allocate (slowest_first(ndims))
    status = PIOc_inq_vardimid(ncid, varid - 1, slowest_first)
    do d = 1, min(ndims, size(dimids))
      dimids(d) = slowest_first(ndims + 1 - d) + 1
    end do
  end function

  integer function inquire_variable_by_id(ncid, varid, name, xtype, ndims, dimids, natts) result(status)
    integer, intent(in) :: ncid, varid
    character(*), intent(out), optional :: name
    integer, intent(out), optional :: xtype, ndims, natts
    integer, intent(inout), optional :: dimids(:)
    status = pio_noerr
    if (present(name)) status = inq_varname_by_id(ncid, varid, name)
    if (present(ndims) .and. status == pio_noerr) status = inq_varndims_by_id(ncid, varid, ndims)
    if (present(dimids) .and. status == pio_noerr) status = inq_vardimid_by_id(ncid, varid, dimids)
    if (present(natts) .and. status == pio_noerr) status = inq_varnatts_by_id(ncid, varid, natts)
    if (present(xtype) .and. status == pio_noerr) status = inq_vartype_by_id(ncid, varid, xtype)
  end function

  integer function pio_copy_att(from_file, from_varid, attname, to_file, to_varid) result(status)
    type(file_desc_t), intent(in) :: from_file, to_file
    integer, intent(in) :: from_varid, to_varid
    character(*), intent(in) :: attname
    status = PIOc_copy_att(from_file%fh, from_varid - 1, to_c(attname), to_file%fh, to_varid - 1)
  end function

  integer function inq_att_by_id(ncid, varid, name, xtype, len) result(status)
    integer, intent(in) :: ncid, varid
    character(*), intent(in) :: name
    integer, intent(out), optional :: xtype
    integer(pio_offset_kind), intent(out), optional :: len
    integer :: stored
    integer(pio_offset_kind) :: length
    stored = 0
    length = 0
    status = PIOc_inq_att(ncid, varid - 1, to_c(name), stored, length)
    if (present(xtype)) xtype = stored
    if (present(len)) len = length
  end function

  integer function inq_attlen_by_id(ncid, varid, name, len) result(status)
    integer, intent(in) :: ncid, varid
    character(*), intent(in) :: name
    integer(pio_offset_kind), intent(out) :: len
    status = inq_att_by_id(ncid, varid, name, len=len)
  end function

  integer function inq_attname_by_id(ncid, varid, attnum, name) result(status)
    integer, intent(in) :: ncid, varid, attnum
    character(*), intent(out) :: name
    character(name_room) :: text
    text = ""
    status = PIOc_inq_attname(ncid, varid - 1, attnum - 1, text)
    name = from_c(text)
  end function

  integer function inq_attname_of_handle(file, vdesc, attnum, name) result(status)
    type(file_desc_t), intent(in) :: file
    type(var_desc_t), intent(in) :: vdesc
    integer, intent(in) :: attnum
    character(*), intent(out) :: name
    status = inq_attname_by_id(file%fh, vdesc%varid, attnum, name)
  end function

  ! The procedures _of_file and _of_handle that are not written above: see cmake/FortranOverloads.cmake.
  include "millrace_pio_variables_overloads.inc"
end module
