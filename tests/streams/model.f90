! Four days on a grid of 3 columns and 2 levels, stopped after 30 hours and restarted. model.c does the same.
program streams_model
  use, intrinsic :: iso_fortran_env, only: real32, real64
  use millrace
  implicit none
  type(millrace_connection) :: io
  type(millrace_decomposition) :: cells

  io = millrace_connect()
  cells = io%decomposition([3, 2], [1, 2, 3, 4, 5, 6])
  call run(io%streams("output.toml", calendar="360_day", start="0001-01-01", keys=["case=demo"]), 0, 4)
  call run(io%streams("output.toml", calendar="360_day", keys=["case=demo   "], restart="state.nc"), 5, 15)
  call io%finish()

contains

  subroutine run(out, first, last)
    type(millrace_streams), intent(in) :: out
    integer, intent(in) :: first, last
    type(millrace_grid) :: grid
    type(millrace_field) :: temperature, daily, constant
    real(real64) :: padded(0:4, 2)
    integer :: step, stat

    call out%set_attribute("title", "bindings")
    grid = out%grid(cells, ["ncol", "lev "])
    temperature = out%field("T", grid, fill_value=-99.0)
    call temperature%set_attribute("units", "K")
    daily = out%field("daily", grid)
    constant = out%static_field("mask", grid, [1, 1, 1, 1, 1, 0])
    constant = out%coordinate("lev", [5.0_real64, 15.0_real64])
    call constant%set_attribute("bounds", "lev_bnds")
    constant = out%coordinate("lev_bnds", reshape([0.0, 10.0, 10.0, 20.0], [2, 2]), ["nbnd", "lev "])

    do step = first, last
      padded = -1
      padded(1:3, :) = reshape([step, step + 1, step + 2, step + 3, step + 4, -99], [3, 2])
      call out%advance(6 * 3600)
      call temperature%send(padded(1:3, :))
      call temperature%send(padded(1:3, :), stat)
      if (stat /= millrace_error_invalid) error stop "a second send was taken"
      if (daily%wanted()) then
        print "('wanted ', i0)", step
        call daily%send(real([step, 0, 0, 0, 0, 0], real32))
      end if
    end do
    print "(a)", out%time()
    call out%checkpoint("state.nc")
    call out%close()
  end subroutine
end program
