// netcdf_writer DEFLATE_LEVEL fields|rows: how fast one process writes 8 records of 12 fields of floats, 400
// MB, to the working directory. It knows nothing of Millrace. The time runs until the file is stored.
#include <netcdf.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cmath>
#include <iostream>
#include <random>
#include <string>
#include <vector>

namespace {

constexpr std::size_t records = 8;
constexpr int fields = 12;
constexpr std::size_t rows = 1024;
constexpr std::size_t columns = 1024;
constexpr const char* path = "netcdf_writer.nc";

void must(int status) {
  if (status != NC_NOERR) {
    throw std::runtime_error(nc_strerror(status));
  }
}

void write_file(const std::vector<float>& values, int level, std::size_t rows_per_put) {
  int file = 0;
  std::array<int, 3> dimensions{};
  must(nc_create(path, level > 0 ? NC_NETCDF4 : NC_64BIT_DATA, &file));
  must(nc_set_fill(file, NC_NOFILL, nullptr));
  must(nc_def_dim(file, "time", NC_UNLIMITED, dimensions.data()));
  must(nc_def_dim(file, "y", rows, &dimensions[1]));
  must(nc_def_dim(file, "x", columns, &dimensions[2]));
  for (int field = 0, id = 0; field < fields; ++field) {
    must(nc_def_var(file, ("f" + std::to_string(field)).c_str(), NC_FLOAT, 3, dimensions.data(), &id));
    must(level > 0 ? nc_def_var_deflate(file, id, 1, 1, level) : NC_NOERR);
  }
  must(nc_enddef(file));
  for (std::size_t put = 0; put < records * fields * rows; put += rows_per_put) {
    const std::array start{put / rows / fields, put % rows, std::size_t{0}};
    const std::array count{std::size_t{1}, rows_per_put, columns};
    must(nc_put_vara_float(file, static_cast<int>(put / rows % fields), start.data(), count.data(),
                           &values[start[1] * columns]));
  }
  must(nc_close(file));
}

}  // namespace

int main(int, char** arguments) try {
  std::vector<float> values(rows * columns);
  std::minstd_rand noise(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = 280 + 20 * std::sin(1e-3F * static_cast<float>(i)) + 1e-11F * static_cast<float>(noise());
  }
  const auto began = std::chrono::steady_clock::now();
  write_file(values, std::stoi(arguments[1]), std::string(arguments[2]) == "rows" ? 1 : rows);
  const bool is_stored = access(path, F_OK) == 0;
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - began;
  std::cout << std::lround(1e-6 * records * fields * sizeof(float) * rows * columns / time.count())
            << " MB/s\n";
  return is_stored ? unlink(path) : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
