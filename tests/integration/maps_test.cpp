// Decompositions: holes, overlaps, empty ranks, balance and very large indices.
#include <algorithm>

#include "tests/integration/harness/judge.hpp"

namespace millrace::test {
namespace {

class Maps : public ByRoute {
 protected:
  // Each rank writes the cells of int v(cell) that its map names.
  std::vector<Failure> write_with(std::int64_t cells, const std::vector<Indices>& maps) {
    return attempt(shared_server(2), {.ranks = static_cast<int>(maps.size())}, [&](Connection& io) {
      const auto decomposition = io.decomposition({cells}, maps[io.rank()], route);
      auto file = io.create(path, options);
      auto variable = file.add_variable<int>("v", {file.add_dimension("cell", cells)});
      variable.write(decomposition, values_at(maps[io.rank()]));
      file.close();
    });
  }

  // Rank r holds rows[r] rows of 80 record variables.
  void write_rows(const std::vector<int>& rows, int columns, const VariableOptions& encoding) {
    std::vector<int> first{0};
    for (const int count : rows) {
      first.push_back(first.back() + count);
    }
    run_job(shared_server(3), {.ranks = static_cast<int>(rows.size())}, [&](Connection& io) {
      const Box box{.start = {first[io.rank()], 0}, .count = {rows[io.rank()], columns}};
      const auto decomposition = io.decomposition({first.back(), columns}, box, route);
      Indices indices(decomposition.local_size());
      std::ranges::generate(indices, [next = first[io.rank()] * columns]() mutable { return next++; });

      auto file = io.create(path, options);
      const std::vector dimensions{file.add_dimension("time", unlimited),
                                   file.add_dimension("row", first.back()),
                                   file.add_dimension("column", columns)};
      for (int v = 0; v < 80; ++v) {
        file.add_variable<float>("v" + std::to_string(v), dimensions, encoding);
      }
      for (int record = 0; record < 2; ++record) {
        for (int v = 0; v < 80; ++v) {
          file.variable("v" + std::to_string(v)).write(decomposition, values_at(indices, record, v), record);
        }
      }
      file.close();
    });
    const Netcdf file(path);
    for (int v = 0; v < 80; ++v) {
      ASSERT_TRUE(same(file.numbers("v" + std::to_string(v)), all_values(first.back() * columns, 2, v))) << v;
    }
  }
};
FOR_ROUTES(Maps, every_format);

TEST_P(Maps, TheLastCellMayBeAHole) {
  write_with(16, {{0, 1, 2, 3, 4, 5, 6, 7}, {8, 9, 10, 11, 12, 13, 14}});
  Numbers expected = all_values(16);
  expected[15] = NC_FILL_INT;
  EXPECT_TRUE(same(Netcdf(path).numbers("v"), expected));
  EXPECT_EQ(Netcdf(path).format(), options.format);
}

TEST_P(Maps, AMapOfNothingWritesFill) {
  write_with(5, {{}, {-1, -7}});
  EXPECT_TRUE(same(Netcdf(path).numbers("v"), Numbers(5, NC_FILL_INT)));
}

TEST_P(Maps, AnOverlapNamesBothRanksAndTheIndex) {
  const auto failures = write_with(10, {{0, 1, 2}, {3, 4, 5}, {6, 7}, {5, 8, 9}});
  EXPECT_TRUE(
      all_fail(failures, ErrorCode::invalid, {"ranks? 1\\b", "\\b3\\b", "index 5\\b", "of v:", "out.nc"}));
  EXPECT_FALSE(exists(path));
}

TEST_P(Maps, AHoleDoesNotHideAnOverlap) {
  const auto failures = write_with(10, {{0, 1, 2, 3, 5}, {5, 6, 7, 8, 9}});
  EXPECT_TRUE(all_fail(failures, ErrorCode::invalid, {"ranks? 0\\b", "\\b1\\b", "index 5\\b"}));
  EXPECT_FALSE(exists(path));
}

TEST_P(Maps, ARankMayNotWriteOneCellTwice) {
  const auto failures = write_with(6, {{0, 1, 2}, {4, 3, 4}});
  EXPECT_TRUE(all_fail(failures, ErrorCode::invalid, {"rank 1\\b", "index 4\\b"}));
}

TEST_P(Maps, AnIndexPastTheEndNamesRankAndIndex) {
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    if (io.rank() == 1) {
      const auto beyond = [&] { io.decomposition({8}, Indices{4, 5, 6, 8}, route); };
      EXPECT_TRUE(throws(beyond, ErrorCode::bounds, {"rank 1\\b", "index 8\\b"}));
      const auto box = [&] { io.decomposition({8}, Box{.start = {6}, .count = {3}}, route); };
      EXPECT_TRUE(throws(box, ErrorCode::bounds, {"rank 1\\b"}));
    }
    const auto decomposition = io.decomposition({8}, block(8, io), route);
    auto file = io.create(path, options);
    file.add_variable<int>("v", {file.add_dimension("cell", 8)})
        .write(decomposition, values_at(block(8, io)));
    file.close();
  });
  EXPECT_TRUE(same(Netcdf(path).numbers("v"), all_values(8)));
}

TEST_P(Maps, ARankThatGivesUpOnABadMapFailsTheOthers) {
  const auto failures = write_with(8, {{0, 1, 2, 3}, {4, 5, 6, 8}});
  EXPECT_TRUE(is_error(failures[0], ErrorCode::connection, {"rank 1\\b"}));
  EXPECT_TRUE(is_error(failures[1], ErrorCode::bounds, {"index 8\\b"}));
  EXPECT_FALSE(exists(path));
}

TEST_P(Maps, ABufferOfTheWrongLengthIsRefusedAtOnce) {
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    const auto decomposition = io.decomposition({14}, block(14, io), route);
    auto file = io.create(path, options);
    auto variable = file.add_variable<int>("v", {file.add_dimension("cell", 14)});
    if (io.rank() == 1) {
      for (const std::size_t length : {6, 8}) {
        EXPECT_TRUE(throws([&] { variable.write(decomposition, Numbers(length)); }, ErrorCode::invalid,
                           {"'v'", "\\b7\\b", "\\b" + std::to_string(length) + "\\b"}));
      }
      EXPECT_EQ(io.statistics().bytes_written, 0U);
    }
    variable.write(decomposition, values_at(block(14, io)));
    file.close();
  });
  EXPECT_TRUE(same(Netcdf(path).numbers("v"), all_values(14)));
}

// Two cells leave one of the three aggregators without a share.
TEST_P(Maps, ARankAndAnAggregatorNeverHaveData) {
  write_rows({1, 0, 1}, 1, {});
}

TEST_P(Maps, UnevenRowsWithAnEmptyRank) {
  const bool compressed = options.format == Format::netcdf4;
  write_rows({3, 4, 0, 2}, 5, {.compression = compressed ? deflate(1) : Compression{}});
}

TEST_P(Maps, RoundRobinOfManyCells) {
  constexpr std::int64_t cells = 400000;
  write_with(cells, {round_robin(cells, 0, 3), round_robin(cells, 1, 3), round_robin(cells, 2, 3)});
  EXPECT_TRUE(same(Netcdf(path).numbers("v"), all_values(cells)));
}

TEST_P(Maps, WritesOutliveTheirFreedDecomposition) {
  run_job(shared_server(2), {.ranks = 3}, [&](Connection& io) {
    History history(io, path, options, 999);
    for (int record = 0; record < 4; ++record) {
      auto decomposition = io.decomposition({999}, round_robin(999, io), route);
      const Numbers values = values_at(round_robin(999, io), record);
      history.variable.write(decomposition, values, record);
      decomposition.free();
      EXPECT_TRUE(
          throws([&] { history.variable.write(decomposition, values, 9); }, ErrorCode::invalid, {"freed"}));
    }
  });
  EXPECT_TRUE(holds_history(path, 999, 4));
}

class Balance : public ByRoute {
 protected:
  void expect_even_load(int rows, int columns, int variables) {
    const Server& server = shared_server(16, {"--stripe-size", "4KiB"});
    const int cells = rows * columns;
    const auto before = server.status("bytes_written");
    run_job(server, {.ranks = 4}, [&](Connection& io) {
      const auto decomposition = io.decomposition({rows, columns}, block(cells, io), route);
      const Numbers values = values_at(block(cells, io));
      auto file = io.create(path, options);
      const std::vector dimensions{file.add_dimension("row", rows), file.add_dimension("column", columns)};
      for (int v = 0; v < variables; ++v) {
        file.add_variable<double>("v" + std::to_string(v), dimensions);
      }
      for (auto& variable : file.variables()) {
        variable.write(decomposition, values);
      }
    });

    auto load = server.status("bytes_written");
    std::ranges::transform(load, before, load.begin(), std::minus());
    const std::uint64_t even = sizeof(double) * cells * variables / load.size();
    EXPECT_LE(std::ranges::max(load), even * 3 / 2) << testing::PrintToString(load);
    EXPECT_GE(std::ranges::min(load), even / 2) << testing::PrintToString(load);
    EXPECT_TRUE(same(Netcdf(path).numbers("v" + std::to_string(variables - 1)), all_values(cells)));
  }
};
FOR_ROUTES(Balance, both_libraries);

TEST_P(Balance, RowsThatDoNotDivideAmongTheAggregators) {
  expect_even_load(18, 13824, 1);
}

TEST_P(Balance, ManyVariablesWithFewerRowsThanAggregators) {
  expect_even_load(6, 1024, 100);
}

// A variable of 4 GiB, of which two ranks hold a few cells around 2^31 and 2^32.
class LargeIndices : public ByRoute {
 protected:
  static constexpr std::int64_t half = std::int64_t{1} << 31;
  static constexpr std::int64_t cells = 2 * half + 8;
  const std::vector<Indices> maps{{2 * half + 1, half - 1, 2 * half - 1, 1}, {half, 2 * half, half + 1}};
  const std::vector<std::vector<std::int8_t>> values{{7, 2, 5, 1}, {3, 6, 4}};

  void expect_values_amid(double other) const {
    const Netcdf file(path);
    EXPECT_TRUE(same(file.numbers("v", {0}, {3}), {other, 1, other}));
    EXPECT_TRUE(same(file.numbers("v", {half - 2}, {5}), {other, 2, 3, 4, other}));
    EXPECT_TRUE(same(file.numbers("v", {2 * half - 2}, {5}), {other, 5, 6, 7, other}));
  }
};
INSTANTIATE_TEST_SUITE_P(, LargeIndices,
                         testing::Values(std::tuple(Format::cdf5, Rearranger::box),
                                         std::tuple(Format::netcdf4, Rearranger::subset)),
                         route_name);

TEST_P(LargeIndices, ArePutAndReadExactlyInASparseFile) {
  {
    const Netcdf file(path, options.format);
    int cell = 0;
    int id = 0;
    const std::size_t last = cells - 1;
    const signed char zero = 0;
    nc(nc_set_fill(file.id(), NC_NOFILL, nullptr));
    nc(nc_def_dim(file.id(), "cell", cells, &cell));
    nc(nc_def_var(file.id(), "v", NC_BYTE, 1, &cell, &id));
    nc(nc_enddef(file.id()));
    nc(nc_put_var1_schar(file.id(), id, &last, &zero));
  }
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    const Indices& mine = maps[io.rank()];
    auto file = io.open(path, {.mode = Mode::append});
    for (std::size_t i = 0; i < mine.size(); ++i) {
      file.variable("v").put(values[io.rank()][i], {.start = {mine[i]}, .count = {1}});
    }
    file.sync();
    std::vector<std::int8_t> read(mine.size());
    file.variable("v").read(io.decomposition({cells}, mine, route), read);
    EXPECT_EQ(read, values[io.rank()]);
  });
  expect_values_amid(0);
}

TEST_P(LargeIndices, AreWrittenExactly) {
  if (setting("MILLRACE_TEST_LARGE", 0) == 0) {
    GTEST_SKIP() << "it writes 4 GiB of fill; set MILLRACE_TEST_LARGE=1";
  }
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    const auto decomposition = io.decomposition({cells}, maps[io.rank()], route);
    auto file = io.create(path, options);
    file.add_variable<std::int8_t>("v", {file.add_dimension("cell", cells)}, {.fill_value = -1})
        .write(decomposition, values[io.rank()]);
  });
  expect_values_amid(-1);
}

}  // namespace
}  // namespace millrace::test
