! Each rank writes its own number into one cell, through ParallelIO's interface, which aborts on an error.
program model
  use mpi
  use pio
  implicit none
  type(iosystem_desc_t) :: system
  type(io_desc_t) :: cells
  type(file_desc_t) :: file
  type(var_desc_t) :: cell
  integer :: rank, ranks, dimension, status

  call mpi_init(status)
  call mpi_comm_rank(mpi_comm_world, rank, status)
  call mpi_comm_size(mpi_comm_world, ranks, status)
  call pio_init(rank, mpi_comm_world, 1, 0, 1, pio_rearr_box, system)
  call pio_initdecomp(system, pio_int, [ranks], [rank + 1], cells)
  status = pio_createfile(system, file, pio_iotype_pnetcdf, "out.nc")
  status = pio_def_dim(file, "rank", ranks, dimension)
  status = pio_def_var(file, "cell", pio_int, [dimension], cell)
  status = pio_enddef(file)
  call pio_write_darray(file, cell, cells, [10 + rank], status)
  call pio_closefile(file)
  call pio_finalize(system, status)
  call mpi_finalize(status)
end program
