! Writes a.nc through netCDF-Fortran, with the calls that pass netCDF-C's dispatch table by, and then a pointer to it.
program model
  use netcdf
  implicit none
  integer :: file, x, v, unit, chunks(1)

  call must(nf90_create("a.nc", nf90_netcdf4, file))
  call must(nf90_def_dim(file, "x", 2000, x))
  call must(nf90_def_var(file, "v", nf90_float, [x], v, chunksizes=[500], deflate_level=2, cache_size=4))
  call must(nf90_enddef(file))
  call must(nf90_put_var(file, v, spread(2.5d0, 1, 2000)))
  call must(nf90_inquire_variable(file, v, chunksizes=chunks))
  if (chunks(1) /= 500) error stop "other chunks"
  call must(nf90_close(file))
  open (newunit=unit, file="pointer")
  write (unit, "(a)") "a.nc"

contains

  subroutine must(status)
    integer, intent(in) :: status
    if (status /= nf90_noerr) error stop trim(nf90_strerror(status))
  end subroutine
end program
