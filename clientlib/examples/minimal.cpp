// Each rank writes its 100 columns of ten records: millrace run -- mpirun -n 4 build/bin/minimal
#include <millrace/millrace.hpp>
#include <vector>

int main() {
  auto io = millrace::connect();
  const int columns = 100 * io.size();
  auto cells = io.decomposition({columns}, millrace::Box{.start = {100 * io.rank()}, .count = {100}});

  auto file = io.create("minimal.nc", {.format = millrace::Format::netcdf4});
  auto time = file.add_dimension("time", millrace::unlimited);
  auto column = file.add_dimension("column", columns);
  auto temperature = file.add_variable<float>("T", {time, column});
  temperature.set_attribute("units", "K");

  for (int step = 0; step < 10; ++step) {
    const std::vector<double> values(100, 280.0 + io.rank() + 0.5 * step);
    temperature.write(cells, values, step);  // copies and returns
  }
  file.close();  // waits until the file is on storage
  io.finish();
}
