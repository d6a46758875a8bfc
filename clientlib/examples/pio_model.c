// A model that calls ParallelIO. Each rank writes its 100 columns of ten records to pio.nc.
#include <mpi.h>
#include <pio.h>

enum { own_columns = 100, records = 10 };

int main(int count, char** arguments) {
  MPI_Init(&count, &arguments);
  int rank = 0;
  int size = 1;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  // By default, a call that fails aborts the model.
  int io_system = 0;
  int decomposition = 0;
  const int columns = own_columns * size;
  PIO_Offset map[own_columns];
  for (int i = 0; i < own_columns; ++i) {
    map[i] = 1 + rank * own_columns + i;
  }
  PIOc_Init_Intracomm(MPI_COMM_WORLD, 1, 1, 0, PIO_REARR_BOX, &io_system);
  PIOc_InitDecomp(io_system, PIO_DOUBLE, 1, &columns, own_columns, map, &decomposition, NULL, NULL, NULL);

  int file = 0;
  int variable = 0;
  int dimensions[2];
  int io_type = PIO_IOTYPE_PNETCDF;
  PIOc_createfile(io_system, &file, &io_type, "pio.nc", PIO_CLOBBER);
  PIOc_def_dim(file, "time", PIO_UNLIMITED, &dimensions[0]);
  PIOc_def_dim(file, "column", columns, &dimensions[1]);
  PIOc_def_var(file, "T", PIO_DOUBLE, 2, dimensions, &variable);
  PIOc_enddef(file);
  for (int record = 0; record < records; ++record) {
    double values[own_columns];
    for (int i = 0; i < own_columns; ++i) {
      values[i] = 280.0 + rank + 0.5 * record;
    }
    PIOc_setframe(file, variable, record);
    PIOc_write_darray(file, variable, decomposition, own_columns, values, NULL);
  }
  PIOc_closefile(file);
  PIOc_freedecomp(io_system, decomposition);
  PIOc_finalize(io_system);
  MPI_Finalize();
  return 0;
}
