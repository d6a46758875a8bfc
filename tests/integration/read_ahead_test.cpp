// Reading ahead, by the option of open and by prefetch.
#include <algorithm>
#include <latch>
#include <random>
#include <thread>

#include "tests/integration/harness/judge.hpp"

namespace millrace::test {
namespace {

constexpr std::int64_t columns = 300;
constexpr int fields = 40;
constexpr int frames = 4;
const OpenOptions ahead{.read_ahead = true};

// Every eighth field is too large to travel whole.
std::int64_t levels_of(int field) {
  return field % 8 == 3 ? 230 : 1;
}

std::string field_name(int field) {
  return "F" + std::to_string(field);
}

// A rank's view of a file with the fields above, the doubles D(time, column), and time(time).
struct Reader {
  Reader(Connection& io, const Path& path, const OpenOptions& options)
      : flat_cells(round_robin(columns, io)),
        deep_cells(round_robin(columns * levels_of(3), io)),
        flat(io.decomposition({columns}, flat_cells)),
        deep(io.decomposition({levels_of(3), columns}, deep_cells)),
        file(io.open(path, options)) {}

  void check(int field, int record) {
    const Indices& cells = levels_of(field) > 1 ? deep_cells : flat_cells;
    Numbers values(cells.size());
    file.variable(field_name(field)).read(levels_of(field) > 1 ? deep : flat, values, record);
    ASSERT_TRUE(same(values, values_at(cells, record, field))) << field << ", " << record;
  }

  Indices flat_cells;
  Indices deep_cells;
  Decomposition flat;
  Decomposition deep;
  File file;
};

class ReadAhead : public ByFormat {
 protected:
  void SetUp() override {
    const Netcdf file(path, options.format);
    int time = 0;
    int level = 0;
    int column = 0;
    nc(nc_def_dim(file.id(), "time", NC_UNLIMITED, &time));
    nc(nc_def_dim(file.id(), "level", levels_of(3), &level));
    nc(nc_def_dim(file.id(), "column", columns, &column));
    const auto define = [&](const std::string& name, nc_type type, const std::vector<int>& dimensions) {
      nc(nc_def_var(file.id(), name.c_str(), type, std::ssize(dimensions), dimensions.data(), nullptr));
    };
    for (int field = 0; field < fields; ++field) {
      define(field_name(field), NC_FLOAT,
             levels_of(field) > 1 ? std::vector{time, level, column} : std::vector{time, column});
    }
    define("D", NC_DOUBLE, {time, column});
    define("time", NC_DOUBLE, {time});
    define("area", NC_FLOAT, {column});
    nc(nc_enddef(file.id()));
    const auto put = [&](int id, std::vector<std::size_t> count, const Numbers& values) {
      nc(nc_put_vara_double(file.id(), id, std::vector<std::size_t>(3).data(), count.data(), values.data()));
    };
    for (int field = 0; field < fields; ++field) {
      const std::size_t levels = levels_of(field);
      put(field, {frames, levels > 1 ? levels : columns, columns},
          all_values(levels * columns, frames, field));
    }
    Numbers doubles = all_values(columns, frames);
    doubles[2 * columns] = 1e300;
    put(fields, {frames, columns}, doubles);
    put(fields + 1, {frames}, {10, 11, 12, 13});
    put(fields + 2, {columns}, all_values(columns));
  }

  // `foreseen` runs on the second rank only when the first is through with it, so it cannot wait for the job.
  void expect_local(const OpenOptions& open, const std::function<void(Reader&)>& prepare,
                    const std::function<void(Reader&)>& foreseen) {
    std::latch first_is_through(1);
    run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
      Reader reader(io, path, open);
      prepare(reader);
      if (io.rank() == 1) {
        first_is_through.wait();
      }
      foreseen(reader);
      if (io.rank() == 0) {
        first_is_through.count_down();
      }
    });
  }
};
FOR_FORMATS(ReadAhead, both_libraries);

TEST_P(ReadAhead, GivesTheFilesValuesInAnyOrderAndWithinAnyBudget) {
  std::vector<std::pair<int, int>> reads;
  for (int read = 0; read < fields * frames; ++read) {
    reads.emplace_back(read % fields, read / fields);
  }
  std::vector orders(4, reads);
  std::ranges::reverse(orders[1]);
  std::ranges::sort(orders[2]);
  std::ranges::shuffle(orders[3], std::mt19937(1));
  const std::vector<ConnectOptions> ways{
      {}, {.staging = 300000}, {.staging = 8192}, {.staging = 300000, .transport = Transport::tcp}};
  for (const ConnectOptions& way : ways) {
    run_job(shared_server(3), {.ranks = 3, .options = way}, [&](Connection& io) {
      for (const auto& order : orders) {
        Reader reader(io, path, ahead);
        for (const auto& [field, record] : order) {
          reader.check(field, record);
        }
        reader.file.close();
      }
    });
  }
}

TEST_P(ReadAhead, RanksWithDifferentStagingForeseeTheSame) {
  shared_server(2);
  const Job job{.ranks = 2, .options = {.job = fresh_job_id(), .staging = 16384}, .absent = 0};
  std::jthread first([&] {
    Connection io =
        connect({.job = job.options.job, .rank = 0, .size = 2, .contact = shared_server(2).contact()});
    Reader reader(io, path, ahead);
    for (int read = 0; read < fields * frames; ++read) {
      reader.check(read % fields, read / fields);
    }
    io.finish();
  });
  run_job(shared_server(2), job, [&](Connection& io) {
    Reader reader(io, path, ahead);
    for (int read = 0; read < fields * frames; ++read) {
      reader.check(read % fields, read / fields);
    }
  });
}

TEST_P(ReadAhead, AForeseenReadWaitsForNoOtherRank) {
  expect_local(
      ahead, [](Reader& reader) { reader.check(0, 0); },
      [](Reader& reader) {
        reader.check(1, 0);
        reader.check(2, 0);
      });
}

TEST_P(ReadAhead, APrefetchedRecordWaitsForNoOtherRank) {
  const auto prefetch = [](Reader& reader) {
    reader.file.prefetch(reader.deep, 2);
    reader.file.prefetch(reader.flat, 2);
    reader.file.prefetch(reader.flat);
    reader.file.prefetch(reader.flat, frames);
  };
  expect_local({}, prefetch, [](Reader& reader) {
    for (int field = fields - 1; field >= 0; --field) {
      reader.check(field, 2);
    }
    Numbers values(reader.flat_cells.size());
    reader.file.variable("area").read(reader.flat, values);
    EXPECT_TRUE(same(values, values_at(reader.flat_cells)));
  });
}

TEST_P(ReadAhead, SmallVariablesAreGotOnceForAllTheirSlabs) {
  expect_local(
      ahead,
      [](Reader& reader) { EXPECT_EQ(reader.file.variable("area").get_all<double>(), all_values(columns)); },
      [](Reader& reader) {
        const Variable time = reader.file.variable("time");
        EXPECT_EQ(time.get_all<int>({{1}, {2}, {2}}), (std::vector{11, 13}));
        EXPECT_EQ(time.get<double>({{2}, {1}}), Numbers{12});
      });
}

TEST_P(ReadAhead, AValueThatDoesNotFitFailsEveryRankAndOnlyWhenItIsRead) {
  for (const bool prefetches : {false, true}) {
    run_job(shared_server(2), {.ranks = 3}, [&](Connection& io) {
      Reader reader(io, path, {.read_ahead = !prefetches});
      const Variable doubles = reader.file.variable("D");
      std::vector<float> narrow(reader.flat_cells.size());
      std::vector<short> shorts(narrow.size());
      Numbers wide(narrow.size());
      const auto prefetch = [&] {
        prefetches ? reader.file.prefetch(reader.flat, 2) : doubles.read(reader.flat, narrow, 1);
      };
      prefetch();
      EXPECT_TRUE(
          throws([&] { doubles.read(reader.flat, narrow, 2); }, ErrorCode::range, {"1 value", "'D'"}));
      prefetch();
      EXPECT_TRUE(throws([&] { doubles.read(reader.flat, shorts, 2); }, ErrorCode::range, {"short"}));
      prefetch();
      doubles.read(reader.flat, wide, 2);
      EXPECT_EQ(wide.front() == 1e300, io.rank() == 0);
    });
  }
}

TEST_P(ReadAhead, RanksThatDisagreeOnALocalReadAreTold) {
  const auto failures = attempt(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    Reader reader(io, path, {});
    reader.file.prefetch(reader.flat, 0);
    reader.check(io.rank(), 0);
    reader.file.close();
  });
  EXPECT_TRUE(all_fail(failures, ErrorCode::disagreement, {"rank 1", "read of F0, record 0"}));
}

TEST_P(ReadAhead, WhatThisServerWritesMeanwhileIsSeen) {
  const auto overwrite = [&](Connection& io, int shift) {
    Reader writer(io, path, {.mode = Mode::append});
    writer.file.variable("F1").write(writer.flat, values_at(writer.flat_cells, shift), 0);
    writer.file.variable("time").put_all(shift, {.start = {1}, .count = {1}});
    writer.file.close();
  };
  for (const int ranks : {1, 3}) {
    run_job(shared_server(2), {.ranks = ranks}, [&](Connection& io) {
      Reader reader(io, path, ahead);
      reader.check(0, 0);
      reader.file.variable("time").get_all<int>();
      if (ranks == 1) {
        run_job(shared_server(2), {.ranks = 2}, [&](Connection& other) { overwrite(other, 7 + ranks); });
        reader.file.variable("F0").get<float>();  // its answer comes after the news, and drops nothing
      } else {
        overwrite(io, 7 + ranks);
      }
      Numbers values(reader.flat_cells.size());
      reader.file.variable("F1").read(reader.flat, values, 0);
      EXPECT_TRUE(same(values, values_at(reader.flat_cells, 7 + ranks)));
      EXPECT_EQ(reader.file.variable("time").get_all<int>().at(1), 7 + ranks);
      for (int read = 2; read < fields * frames; ++read) {
        reader.check(read % fields, read / fields);
      }
    });
  }
}

TEST_P(ReadAhead, ARewrittenValueThatDoesNotFitFailsEveryRank) {
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    Reader reader(io, path, {});
    reader.file.prefetch(reader.flat, 0);
    File writer = io.open(path, {.mode = Mode::append});
    writer.variable("D").put_all(1e300, {.start = {0, 1}, .count = {1, 1}});
    writer.close();
    std::vector<float> narrow(reader.flat_cells.size());
    EXPECT_TRUE(throws([&] { reader.file.variable("D").read(reader.flat, narrow, 0); }, ErrorCode::range));
  });
}

TEST_P(ReadAhead, OneReadFetchesLittleElse) {
  const Server& server = shared_server(2);
  const std::uint64_t before = server.total("bytes_read");
  run_job(server, {.ranks = 2, .options = {.transport = Transport::tcp}},
          [&](Connection& io) { Reader(io, path, ahead).check(3, 0); });
  const std::uint64_t own = levels_of(3) * columns * sizeof(float);
  EXPECT_GT(server.total("bytes_read") - before, own);
  EXPECT_LT(server.total("bytes_read") - before, 3 * own + 2 * mebibyte);
}

TEST_P(ReadAhead, PrefetchChecksItsArgumentsAndLeavesRoomForWrites) {
  run_job(shared_server(2), {.ranks = 2, .options = {.staging = 65536}}, [&](Connection& io) {
    Reader reader(io, path, {});
    EXPECT_TRUE(throws([&] { reader.file.prefetch(reader.flat, -1); }, ErrorCode::bounds, {"record -1"}));
    for (int record = 0; record < frames; ++record) {
      reader.file.prefetch(reader.flat, record);
    }
    History history(io, scratch / "new.nc", options, 100000);
    history.write_records(0, 3);
    history.file.prefetch(history.decomposition, 0);
    history.file.close();
    reader.check(0, 0);
    reader.check(0, frames - 1);
    reader.flat.free();
    EXPECT_TRUE(throws([&] { reader.file.prefetch(reader.flat, 0); }, ErrorCode::invalid, {"freed"}));
    reader.file.prefetch(reader.deep, 0);
  });
  EXPECT_TRUE(holds_history(scratch / "new.nc", 100000, 3));
}

}  // namespace
}  // namespace millrace::test
