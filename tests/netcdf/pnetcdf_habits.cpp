// pnetcdf_habits HABIT
// Writes out/a.nc through PnetCDF in one of several ways. It prints each status that is not 0, and what it
// reads.
#include <pnetcdf.h>

#include <array>
#include <cstdio>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace {

constexpr const char* path = "out/a.nc";
constexpr MPI_Offset cells_per_rank = 1 << 18;

void say(int status) {
  if (status != NC_NOERR) {
    std::printf("status %d\n", status);
  }
}

int own_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

void put(int file, MPI_Offset record, int value) {
  const std::vector<int> values(cells_per_rank, value);
  say(ncmpi_put_vara_int_all(file, 0, std::array{record, own_rank() * cells_per_rank}.data(),
                             std::array{MPI_Offset{1}, cells_per_rank}.data(), values.data()));
}

int create_with_one_record() {
  int file = 0;
  int variable = 0;
  const int fill = -1;
  std::array<int, 2> dimensions{};
  say(ncmpi_create(MPI_COMM_WORLD, path, NC_64BIT_DATA, MPI_INFO_NULL, &file));
  say(ncmpi_def_dim(file, "time", NC_UNLIMITED, dimensions.data()));
  say(ncmpi_def_dim(file, "x", 2 * cells_per_rank, &dimensions[1]));
  say(ncmpi_def_var(file, "v", NC_INT, 2, dimensions.data(), &variable));
  say(ncmpi_put_att_int(file, variable, "_FillValue", NC_INT, 1, &fill));
  say(ncmpi_put_att_text(file, variable, "state", 3, "old"));
  say(ncmpi_enddef(file));
  put(file, 0, 1);
  return file;
}

int open_again(int mode) {
  int file = 0;
  say(ncmpi_open(MPI_COMM_WORLD, path, mode, MPI_INFO_NULL, &file));
  return file;
}

void read_after_each_sync(int file) {
  say(ncmpi_sync(file));
  const int reader = open_again(NC_NOWRITE);
  for (int value = 2; value < 12; ++value) {
    put(file, 0, value);
    say(ncmpi_sync(file));
    MPI_Barrier(MPI_COMM_WORLD);
    say(ncmpi_sync(reader));
    int found = 0;
    say(ncmpi_get_var1_int_all(reader, 0, std::array{MPI_Offset{0}, 2 * cells_per_rank - 1}.data(), &found));
    if (found != value) {
      std::printf("wrote %d and read %d\n", value, found);
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
  say(ncmpi_close(reader));
  say(ncmpi_close(file));
}

void write_through_two_handles(int file) {
  const int second = open_again(NC_WRITE);
  put(second, 1, 2);
  say(ncmpi_close(second));
  put(file, 0, 3);
  say(ncmpi_close(file));
}

void create_again(int file) {
  put(file, 1, 2);
  say(ncmpi_sync(file));
  const int second = create_with_one_record();
  put(second, 0, 3);
  say(ncmpi_close(second));
}

void rename_directory(int file) {
  if (own_rank() == 0 && std::rename("out", "moved") != 0) {
    std::puts("refused");
  }
  say(ncmpi_close(file));
}

void remove_fill_value(int file) {
  say(ncmpi_redef(file));
  say(ncmpi_del_att(file, 0, "_FillValue"));
  say(ncmpi_close(file));
}

}  // namespace

int main(int count, char** arguments) {
  MPI_Init(&count, &arguments);
  const std::map<std::string, std::function<void(int)>> habits{
      {"reader", read_after_each_sync},
      {"twice", write_through_two_handles},
      {"again", create_again},
      {"rename", rename_directory},
      {"unfill", remove_fill_value},
      {"open", [](int file) { say(ncmpi_put_att_text(file, 0, "state", 3, "new")); }}};
  habits.at(arguments[1])(create_with_one_record());
  MPI_Finalize();
}
