// Independent puts and gets by many ranks at once, which the server merges.
#include "tests/integration/harness/judge.hpp"

namespace millrace::test {
namespace {

constexpr int many_ranks = 40;

using ManyRanks = ByFormat;
FOR_FORMATS(ManyRanks, both_libraries);

// Rank r has the odd cells of row 2r, and the server has to fill all else.
void put_and_get_rows(Connection& io, const Path& path, const CreateOptions& options) {
  File file = io.create(path, options);
  const bool netcdf4 = options.format == Format::netcdf4;
  const std::vector dimensions{file.add_dimension("row", unlimited), file.add_dimension("cell", 4)};
  Variable plain = file.add_variable<double>("plain", dimensions, {.fill_value = 0.0});
  Variable packed = file.add_variable<double>(
      "packed", dimensions, {.fill_value = 0.0, .compression = netcdf4 ? deflate(1) : Compression()});
  const Slab mine{.start = {2 * io.rank(), 1}, .count = {1, 2}, .stride = {1, 2}};
  const Numbers values{io.rank() + 1.0, io.rank() + 0.5};
  file.check();
  for (Variable* variable : {&plain, &packed}) {
    variable->put(Numbers{-1, -1}, mine);
    variable->put(values, mine);
  }
  // Dense puts take another way than strided ones.
  file.check();
  for (Variable* variable : {&plain, &packed}) {
    variable->put(Numbers{-1, -1}, {.start = {2 * io.rank(), 2}, .count = {1, 2}});
    variable->put(Numbers{0, values[1]}, {.start = {2 * io.rank(), 2}, .count = {1, 2}});
  }
  EXPECT_TRUE(same(plain.get<double>(mine), values));
  file.check();
  EXPECT_TRUE(same(packed.get<double>(mine), values));
}

TEST_P(ManyRanks, EachPutsAndGetsARowOfItsOwn) {
  Numbers expected;
  for (int rank = 0; rank < many_ranks; ++rank) {
    expected.insert(expected.end(), {0, rank + 1.0, 0, rank + 0.5, 0, 0, 0, 0});
  }
  expected.resize(expected.size() - 4);
  for (const Command& flags : {Command{}, Command{"--verify"}}) {
    run_job(shared_server(2, flags), {.ranks = many_ranks},
            [&](Connection& io) { put_and_get_rows(io, path, options); });
    EXPECT_TRUE(same(Netcdf(path).numbers("plain"), expected));
    EXPECT_TRUE(same(Netcdf(path).numbers("packed"), expected));
  }
}

}  // namespace
}  // namespace millrace::test
