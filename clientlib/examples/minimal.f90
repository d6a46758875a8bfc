! Each rank writes its 100 columns of ten records: millrace run -- mpirun -n 4 build/bin/minimal_fortran
program minimal
  use mpi_f08
  use millrace
  implicit none
  type(millrace_connection) :: io
  type(millrace_decomposition) :: cells
  type(millrace_file) :: file
  type(millrace_dimension) :: time, column
  type(millrace_variable) :: temperature
  double precision :: values(0:101)  ! with a halo cell at each end
  integer :: columns, step

  call MPI_Init()
  io = millrace_connect(MPI_COMM_WORLD)
  columns = 100 * io%size()
  cells = io%decomposition([columns], millrace_box(start=[100 * io%rank() + 1], count=[100], halo=[1]))

  file = io%create("minimal.nc", format=millrace_netcdf4)
  time = file%add_dimension("time", millrace_unlimited)
  column = file%add_dimension("column", columns)
  temperature = file%add_variable("T", millrace_real32, [column, time])
  call temperature%set_attribute("units", "K")

  do step = 1, 10
    values = 280 + io%rank() + 0.5 * (step - 1)
    call temperature%write(cells, values, record=step)  ! copies and returns
  end do
  call file%close()  ! waits until the file is on storage
  call io%finish()
  call MPI_Finalize()
end program
