// Each rank writes its own number into one cell, and reads back the next rank's.
#include <millrace/millrace.hpp>

int main() {
  auto io = millrace::connect();
  const int next = (io.rank() + 1) % io.size();
  auto file = io.create("out.nc");
  auto cell = file.add_variable<int>("cell", {file.add_dimension("rank", io.size())});
  cell.write(io.decomposition({io.size()}, std::vector{io.rank()}), 10 + io.rank());
  file.close();

  std::vector<int> value(1);
  const auto theirs = io.decomposition({io.size()}, std::vector{next});
  file = io.open("out.nc", {.read_ahead = true});
  file.prefetch(theirs);
  file.variable("cell").read(theirs, value);
  try {
    file.variable("absent");
    return 1;
  } catch (const millrace::Error&) {
    io.finish();
  }
  return value[0] == 10 + next ? 0 : 1;
}
