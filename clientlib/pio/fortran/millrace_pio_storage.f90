! The part of pio_nf that says how a netCDF-4 variable is stored.
module millrace_pio_storage
  use millrace_pio_c
  use pio_kinds, only: pio_offset_kind
  use pio_types
  implicit none
  private
  public :: pio_def_var_chunking, pio_inq_var_chunking, pio_def_var_deflate, pio_inq_var_deflate, &
      pio_def_var_zstandard, pio_def_var_quantize, pio_inq_var_quantize, pio_set_var_chunk_cache, &
      pio_set_chunk_cache, pio_get_var_chunk_cache, pio_get_chunk_cache, pio_inq_filter_avail

  interface pio_def_var_chunking
    module procedure def_var_chunking_by_id, def_var_chunking_of_file, def_var_chunking_of_handle
  end interface
  interface pio_inq_var_chunking
    module procedure inq_var_chunking_by_id, inq_var_chunking_of_file, inq_var_chunking_of_handle
  end interface
  interface pio_def_var_deflate
    module procedure def_var_deflate_by_id, def_var_deflate_of_file, def_var_deflate_of_handle
  end interface
  interface pio_inq_var_deflate
    module procedure inq_var_deflate_by_id, inq_var_deflate_of_file, inq_var_deflate_of_handle
  end interface
  interface pio_def_var_zstandard
    module procedure def_var_zstandard_by_id, def_var_zstandard_of_file, def_var_zstandard_of_handle
  end interface
  interface pio_inq_filter_avail
    module procedure inq_filter_avail_by_id, inq_filter_avail_of_file
  end interface
  interface pio_def_var_quantize
    module procedure def_var_quantize_by_id, def_var_quantize_of_file, def_var_quantize_of_handle
  end interface
  interface pio_inq_var_quantize
    module procedure inq_var_quantize_by_id, inq_var_quantize_of_file, inq_var_quantize_of_handle
  end interface
  interface pio_set_var_chunk_cache
    module procedure set_var_chunk_cache_by_id, set_var_chunk_cache_of_file, set_var_chunk_cache_of_handle
  end interface
  interface pio_set_chunk_cache
    module procedure set_chunk_cache
  end interface
  interface pio_get_var_chunk_cache
    module procedure get_var_chunk_cache_by_id, get_var_chunk_cache_of_file, get_var_chunk_cache_of_handle
  end interface
  interface pio_get_chunk_cache
    module procedure get_chunk_cache
  end interface

contains

  integer function def_var_chunking_by_id(ncid, varid, storage, chunksizes) result(status)
    integer, intent(in) :: ncid, varid, storage, chunksizes(:)
    integer(pio_offset_kind), allocatable :: chunks(:)
    integer :: ndims
    status = PIOc_inq_varndims(ncid, varid - 1, ndims)
    if (status /= pio_noerr) return
    ! A length that is missing becomes 0, so the server chooses it.
    allocate (chunks, source=[int(chunksizes, pio_offset_kind), spread(0_pio_offset_kind, 1, ndims)])
    status = PIOc_def_var_chunking(ncid, varid - 1, storage, chunks(ndims:1:-1))
  end function

  integer function inq_var_chunking_by_id(ncid, varid, storage, chunksizes) result(status)
    integer, intent(in) :: ncid, varid
    integer, intent(out) :: storage
    integer(pio_offset_kind), intent(out) :: chunksizes(*)
    integer :: ndims
    status = PIOc_inq_varndims(ncid, varid - 1, ndims)
    if (status /= pio_noerr) return
    chunksizes(:ndims) = 0
    status = PIOc_inq_var_chunking(ncid, varid - 1, storage, chunksizes)
    chunksizes(:ndims) = chunksizes(ndims:1:-1)
  end function

  integer function def_var_deflate_by_id(ncid, varid, shuffle, deflate, deflate_level) result(status)
    integer, intent(in) :: ncid, varid, shuffle, deflate, deflate_level
    status = PIOc_def_var_deflate(ncid, varid - 1, shuffle, deflate, deflate_level)
  end function

  integer function inq_var_deflate_by_id(ncid, varid, shuffle, deflate, deflate_level) result(status)
    integer, intent(in) :: ncid, varid
    integer, intent(out) :: shuffle, deflate, deflate_level
    status = PIOc_inq_var_deflate(ncid, varid - 1, shuffle, deflate, deflate_level)
  end function

  integer function def_var_zstandard_by_id(ncid, varid, level) result(status)
    integer, intent(in) :: ncid, varid, level
    status = PIOc_def_var_zstandard(ncid, varid - 1, level)
  end function

  integer function inq_filter_avail_by_id(ncid, id) result(status)
    integer, intent(in) :: ncid, id
    status = PIOc_inq_filter_avail(ncid, id)
  end function

  integer function def_var_quantize_by_id(ncid, varid, quantize_mode, nsd) result(status)
    integer, intent(in) :: ncid, varid, quantize_mode, nsd
    status = PIOc_def_var_quantize(ncid, varid - 1, quantize_mode, nsd)
  end function

  integer function inq_var_quantize_by_id(ncid, varid, quantize_mode, nsd) result(status)
    integer, intent(in) :: ncid, varid
    integer, intent(out) :: quantize_mode, nsd
    status = PIOc_inq_var_quantize(ncid, varid - 1, quantize_mode, nsd)
  end function

  integer function set_var_chunk_cache_by_id(ncid, varid, chunk_cache_size, chunk_cache_nelems, &
      chunk_cache_preemption) result(status)
    integer, intent(in) :: ncid, varid
    integer(pio_offset_kind), intent(in) :: chunk_cache_size, chunk_cache_nelems
    real(c_float), intent(in) :: chunk_cache_preemption
    status = PIOc_set_var_chunk_cache(ncid, varid - 1, chunk_cache_size, chunk_cache_nelems, &
        chunk_cache_preemption)
  end function

  integer function set_chunk_cache(iosysid, iotype, chunk_cache_size, chunk_cache_nelems, &
      chunk_cache_preemption) result(status)
    integer, intent(in) :: iosysid, iotype
    integer(pio_offset_kind), intent(in) :: chunk_cache_size, chunk_cache_nelems
    real(c_float), intent(in) :: chunk_cache_preemption
    status = PIOc_set_chunk_cache(iosysid, iotype, chunk_cache_size, chunk_cache_nelems, chunk_cache_preemption)
  end function

  integer function get_var_chunk_cache_by_id(ncid, varid, chunk_cache_size, chunk_cache_nelems, &
      chunk_cache_preemption) result(status)
    integer, intent(in) :: ncid, varid
    integer(pio_offset_kind), intent(out) :: chunk_cache_size, chunk_cache_nelems
    real(c_float), intent(out) :: chunk_cache_preemption
    status = PIOc_get_var_chunk_cache(ncid, varid - 1, chunk_cache_size, chunk_cache_nelems, &
        chunk_cache_preemption)
  end function

  integer function get_chunk_cache(iosysid, iotype, chunk_cache_size, chunk_cache_nelems, &
      chunk_cache_preemption) result(status)
    integer, intent(in) :: iosysid, iotype
    integer(pio_offset_kind), intent(out) :: chunk_cache_size, chunk_cache_nelems
    real(c_float), intent(out) :: chunk_cache_preemption
    status = PIOc_get_chunk_cache(iosysid, iotype, chunk_cache_size, chunk_cache_nelems, chunk_cache_preemption)
  end function

  ! The procedures _of_file and _of_handle that are not written above: see cmake/FortranOverloads.cmake.
  include "millrace_pio_storage_overloads.inc"
end module
