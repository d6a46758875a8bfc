// Each rank writes its own number into one cell, through ParallelIO's interface, which aborts on an error.
#include <pio.h>

int main(int argc, char** argv) {
  int rank, size, system, cells, file, dimension, variable, iotype = PIO_IOTYPE_PNETCDF;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const PIO_Offset mine = rank;
  int value = 10 + rank;
  PIOc_Init_Intracomm(MPI_COMM_WORLD, 1, 1, 0, PIO_REARR_BOX, &system);
  PIOc_init_decomp(system, PIO_INT, 1, &size, 1, &mine, &cells, 0, NULL, NULL);
  PIOc_createfile(system, &file, &iotype, "out.nc", PIO_CLOBBER);
  PIOc_def_dim(file, "rank", size, &dimension);
  PIOc_def_var(file, "cell", PIO_INT, 1, &dimension, &variable);
  PIOc_enddef(file);
  PIOc_write_darray(file, variable, cells, 1, &value, NULL);
  PIOc_closefile(file);
  PIOc_free_iosystem(system);
  return MPI_Finalize();
}
