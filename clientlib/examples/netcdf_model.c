// A model that knows nothing of Millrace. Its ranks diffuse heat through a layered atmosphere, and rank 0
// gathers each hour's field and writes it through netCDF-C, deflated:
//   millrace run --intercept -- mpirun -n 4 build/bin/netcdf_model history.nc
#include <math.h>
#include <mpi.h>
#include <netcdf.h>
#include <stdio.h>
#include <stdlib.h>

enum { levels = 24, rows = 360, columns = 720, cells = rows * columns, hours = 8, steps_per_hour = 60 };

static void must(int status) {
  if (status != NC_NOERR) {
    fprintf(stderr, "netcdf_model: %s\n", nc_strerror(status));
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

static int create_history(const char* path) {
  int file = 0;
  int variable = 0;
  int dimensions[4];
  must(nc_create(path, NC_NETCDF4, &file));
  must(nc_def_dim(file, "time", NC_UNLIMITED, &dimensions[0]));
  must(nc_def_dim(file, "level", levels, &dimensions[1]));
  must(nc_def_dim(file, "y", rows, &dimensions[2]));
  must(nc_def_dim(file, "x", columns, &dimensions[3]));
  must(nc_def_var(file, "temperature", NC_FLOAT, 4, dimensions, &variable));
  must(nc_def_var_deflate(file, variable, 1, 1, 2));
  must(nc_put_att_text(file, variable, "units", 1, "K"));
  must(nc_enddef(file));
  return file;
}

// The first and the last row keep their temperatures.
static void diffuse(const float* from, float* to) {
  for (int cell = 0; cell < cells; ++cell) {
    const int is_edge = cell < columns || cell >= cells - columns;
    to[cell] = is_edge ? from[cell]
                       : 0.2F * (from[cell] + from[cell - 1] + from[cell + 1] + from[cell - columns] +
                                 from[cell + columns]);
  }
}

int main(int count, char** arguments) {
  MPI_Init(&count, &arguments);
  int rank = 0;
  int size = 1;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (count != 2 || levels % size != 0) {
    fprintf(stderr, "usage: netcdf_model FILE, on a number of ranks that divides %d\n", levels);
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  static float own[levels][cells];
  static float all[levels][cells];
  static float between[cells];
  const int own_levels = levels / size;
  for (int level = 0; level < own_levels; ++level) {
    for (int cell = 0; cell < cells; ++cell) {
      own[level][cell] = 290 - 3 * (float)(rank * own_levels + level) + 15 * sinf(0.035F * (float)cell);
    }
  }

  const double began = MPI_Wtime();
  const int file = rank == 0 ? create_history(arguments[1]) : -1;
  double in_netcdf = MPI_Wtime() - began;
  for (size_t hour = 0; hour < hours; ++hour) {
    for (int step = 0; step < own_levels * steps_per_hour; step += 2) {
      diffuse(own[step / steps_per_hour], between);
      diffuse(between, own[step / steps_per_hour]);
    }
    MPI_Gather(own, own_levels * cells, MPI_FLOAT, all, own_levels * cells, MPI_FLOAT, 0, MPI_COMM_WORLD);
    if (rank == 0) {
      const double output_began = MPI_Wtime();
      must(nc_put_vara_float(file, 0, (size_t[]){hour, 0, 0, 0}, (size_t[]){1, levels, rows, columns},
                             all[0]));
      must(hour + 1 < hours ? nc_sync(file) : nc_close(file));
      in_netcdf += MPI_Wtime() - output_began;
    }
  }
  if (rank == 0) {
    printf("The model ran for %.2f s, of which it spent %.2f s in netCDF.\n", MPI_Wtime() - began, in_netcdf);
  }
  MPI_Finalize();
  return 0;
}
