! The kinds, handles and constants of ParallelIO's Fortran interface.
module pio_kinds
  use, intrinsic :: iso_c_binding, only: c_double, c_float, c_int, c_long_long, c_short
  implicit none
  private

  integer, parameter, public :: i2 = c_short, i4 = c_int, i8 = c_long_long, r4 = c_float, r8 = c_double
  integer, parameter, public :: int_kind = kind(0), log_kind = kind(.false.), char_len = 360
  integer, parameter, public :: pio_offset_kind = i8
end module

module pio_types
  use, intrinsic :: iso_c_binding, only: c_bool, c_double, c_float, c_int
  implicit none
  private :: c_bool, c_double, c_float, c_int

  type :: iosystem_desc_t
    integer(c_int) :: iosysid = -1
  end type

  type :: file_desc_t
    integer(c_int) :: fh = -1
    type(iosystem_desc_t), pointer :: iosystem => null()
  end type

  type :: io_desc_t
    integer(c_int) :: ioid = -1
  end type

  type :: var_desc_t
    integer(c_int) :: varid = -1
    integer(c_int) :: ncid = -1
  end type

  type, bind(c) :: pio_rearr_comm_fc_opt_t
    logical(c_bool) :: enable_hs, enable_isend
    integer(c_int) :: max_pend_req
  end type

  type, bind(c) :: pio_rearr_opt_t
    integer(c_int) :: comm_type, fcd
    type(pio_rearr_comm_fc_opt_t) :: comm_fc_opts_comp2io, comm_fc_opts_io2comp
  end type

  integer, parameter :: pio_iotype_pnetcdf = 1, pio_iotype_netcdf = 2
  integer, parameter :: pio_iotype_netcdf4c = 3, pio_iotype_netcdf4p = 4
  integer, parameter :: pio_iotype_netcdf4p_nczarr = 5, pio_iotype_adios = 6, pio_iotype_adiosc = 7
  integer, parameter :: pio_iotype_hdf5 = 8, pio_iotype_hdf5c = 9
  integer, parameter :: iotype_pnetcdf = pio_iotype_pnetcdf, iotype_netcdf = pio_iotype_netcdf

  integer, parameter :: pio_rearr_box = 1, pio_rearr_subset = 2, pio_rearr_any = 3, pio_rearr_contig = 4
  integer, parameter :: pio_rearr_comm_p2p = 0, pio_rearr_comm_coll = 1, pio_rearr_comm_unlimited_pend_req = -1
  integer, parameter :: pio_rearr_comm_fc_2d_enable = 0, pio_rearr_comm_fc_1d_comp2io = 1
  integer, parameter :: pio_rearr_comm_fc_1d_io2comp = 2, pio_rearr_comm_fc_2d_disable = 3

  integer, parameter :: pio_noerr = 0, pio_default = -1
  integer, parameter :: pio_internal_error = -51, pio_bcast_error = -52, pio_return_error = -53, pio_reduce_error = -54

  integer, parameter :: pio_global = 0, pio_unlimited = 0, pio_max_name = 256, pio_max_var_dims = 6
  integer, parameter :: pio_char = 2, pio_short = 3, pio_int = 4, pio_real = 5, pio_double = 6
  integer, parameter :: pio_nowrite = 0, pio_write = 1, pio_clobber = 0, pio_noclobber = 4
  integer, parameter :: pio_64bit_data = 32, pio_64bit_offset = 512, pio_fill = 0, pio_nofill = 256
  integer, parameter :: pio_chunked = 0, pio_contiguous = 1
  integer, parameter :: pio_noquantize = 0, pio_quantize_bitgroom = 1
  integer, parameter :: pio_quantize_granularbr = 2, pio_quantize_bitround = 3

  integer(c_int), parameter :: pio_fill_char = 0, pio_fill_int = -huge(0_c_int)
  real(c_float), parameter :: pio_fill_float = 9.9692099683868690e+36_c_float
  real(c_double), parameter :: pio_fill_double = 9.9692099683868690e+36_c_double
end module
