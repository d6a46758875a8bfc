// Two years of a field on 100 columns for each rank: millrace run -- mpirun -n 4 monthly_means
#include <millrace/millrace.hpp>
#include <vector>

int main() {
  auto io = millrace::connect();
  auto cells = io.decomposition({100 * io.size()}, millrace::Box{.start = {100 * io.rank()}, .count = {100}});
  auto out =
      io.streams("output.toml", {.calendar = "noleap", .start = "0001-01-01", .keys = {{"case", "demo"}}});
  auto temperature = out.field("T", out.grid(cells, {"ncol"}));
  temperature.set_attribute("units", "K");
  for (int day = 0; day < 730; ++day) {
    out.advance(86400);  // seconds; then send the state at the step's end
    temperature.send(std::vector<double>(100, 280.0 + io.rank() + day % 365));
  }
  io.finish();
}
