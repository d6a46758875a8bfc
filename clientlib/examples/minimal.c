// Each rank writes its 100 columns of ten records: millrace run -- mpirun -n 4 build/bin/minimal_c
#include <millrace_mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void check(millrace_status status) {
  if (status != MILLRACE_OK) {
    fprintf(stderr, "%s\n", millrace_error_message());
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
  }
}

int main(int argc, char** argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  millrace_connection io;
  check(millrace_connect_mpi(MPI_COMM_WORLD, NULL, &io));

  const int64_t count = 100, start = count * rank, columns = count * size;
  const millrace_box mine = {.start = &start, .count = &count};
  millrace_decomposition cells;
  check(millrace_decompose_boxes(io, 1, &columns, &mine, 1, NULL, &cells));

  const millrace_create_options options = {.struct_size = sizeof options, .format = MILLRACE_NETCDF4};
  millrace_file file;
  millrace_dimension dimensions[2];
  millrace_variable temperature;
  check(millrace_create(io, "minimal.nc", &options, &file));
  check(millrace_add_dimension(file, "time", MILLRACE_UNLIMITED, &dimensions[0]));
  check(millrace_add_dimension(file, "column", columns, &dimensions[1]));
  check(millrace_add_variable(file, "T", MILLRACE_FLOAT32, 2, dimensions, NULL, &temperature));
  check(millrace_set_attribute_text(temperature.attributes, "units", "K"));

  for (int step = 0; step < 10; ++step) {
    double values[100];
    for (int i = 0; i < 100; ++i) {
      values[i] = 280.0 + rank + 0.5 * step;
    }
    check(millrace_write(temperature, cells, MILLRACE_FLOAT64, values, 100, step));  // copies and returns
  }
  check(millrace_close(file));  // waits until the file is on storage
  check(millrace_finish(io));
  MPI_Finalize();
}
