// Independent puts and gets by many ranks at once, which the server merges, and large ones, which it does
// not.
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

using LargeAccesses = ByFormat;
FOR_FORMATS(LargeAccesses, both_libraries);

constexpr std::int64_t large_rows = 200;
constexpr std::int64_t large_columns = 2000;
constexpr std::int64_t replaced_columns = 1500;

// Each rank has one record. Later puts replace its first two cells, columns from 1 on, and then cell 2.
Numbers large_record(int rank) {
  Numbers values = values_at(block(large_rows * large_columns, 0, 1), rank);
  for (std::int64_t row = 0; row < large_rows; ++row) {
    std::fill_n(values.begin() + row * large_columns + 1, replaced_columns, rank);
  }
  values[0] = -1;
  values[2] = -2;
  return values;
}

void put_and_get_records(Connection& io, const Path& path, const CreateOptions& options) {
  File file = io.create(path, options);
  const std::vector dimensions{file.add_dimension("time", unlimited), file.add_dimension("row", large_rows),
                               file.add_dimension("column", large_columns)};
  const Compression compression = options.format == Format::netcdf4 ? deflate(1) : Compression();
  Variable variable = file.add_variable<float>("v", dimensions, {.compression = compression});
  const int rank = io.rank();
  const Slab mine{.start = {rank, 0, 0}, .count = {1, large_rows, large_columns}};
  const Slab columns{.start = {rank, 0, 1}, .count = {1, large_rows, replaced_columns}};
  const Numbers replacement(large_rows * replaced_columns, rank);
  variable.put(values_at(block(large_rows * large_columns, 0, 1), rank), mine);
  variable.put(Numbers{-1, -1}, {.start = {rank, 0, 0}, .count = {1, 1, 2}});
  variable.put(replacement, columns);
  EXPECT_TRUE(same(variable.get<double>(columns), replacement));
  variable.put(Numbers{-2}, {.start = {rank, 0, 2}, .count = {1, 1, 1}});
  EXPECT_TRUE(same(variable.get<double>(mine), large_record(rank)));
}

TEST_P(LargeAccesses, KeepTheirRanksOrderThroughAnyTransportAndStaging) {
  constexpr int ranks = 3;
  Numbers expected;
  for (int rank = 0; rank < ranks; ++rank) {
    std::ranges::copy(large_record(rank), std::back_inserter(expected));
  }
  for (const Transport transport : {Transport::shm, Transport::tcp}) {
    for (const std::size_t staging : {1U << 20, 64U << 20}) {
      Job job{.ranks = ranks};
      job.options.transport = transport;
      job.options.staging = staging;
      run_job(shared_server(3), job, [&](Connection& io) { put_and_get_records(io, path, options); });
      EXPECT_TRUE(same(Netcdf(path).numbers("v"), expected));
      run_job(shared_server(3), job, [&](Connection& io) {
        EXPECT_TRUE(same(io.open(path).variable("v").get<double>(), expected));
      });
    }
  }
}

}  // namespace
}  // namespace millrace::test
