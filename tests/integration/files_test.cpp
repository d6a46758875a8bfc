// Making files: definitions, records, paths, publication and the pool.
#include <algorithm>

#include "tests/integration/harness/judge.hpp"

namespace millrace::test {
namespace {

using Names = std::vector<std::string>;

class Files : public ByFormat {};
FOR_FORMATS(Files, every_format);

class Libraries : public ByFormat {};
FOR_FORMATS(Libraries, both_libraries);

class Definitions : public InScratch {};

Server& small_pool() {
  return shared_server(2, {"--open-files", "4", "--open-datasets", "3"});
}

// The rank itself refuses. The missing directory spares the server 5 GiB of fill for the first variable.
TEST_F(Definitions, TwoHugeVariablesInCdf2SuggestCdf5) {
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    auto file = io.create(scratch / "missing/out.nc", {.format = Format::cdf2});
    const std::vector dimensions{file.add_dimension("y", 640), file.add_dimension("x", 1 << 20)};
    file.add_variable<double>("first", dimensions);
    EXPECT_TRUE(throws([&] { file.add_variable<double>("second", dimensions); }, ErrorCode::unsupported,
                       {"'second'", "CDF-5", "out.nc"}));
    file.abandon();
  });
}

TEST_F(Definitions, SixHundredVariablesShareATimeCoordinate) {
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    const auto decomposition = io.decomposition({10}, block(10, io));
    auto file = io.create(path, {.format = Format::netcdf4});
    const std::vector dimensions{file.add_dimension("time", unlimited), file.add_dimension("cell", 10)};
    auto time = file.add_variable<double>("time", {dimensions[0]});
    for (int a = 0; a < 8; ++a) {
      time.set_attribute("note" + std::to_string(a), "an attribute of the coordinate");
    }
    for (int v = 0; v < 600; ++v) {
      file.add_variable<float>("v" + std::to_string(v), dimensions);
    }
    time.put_all(0.5, {.start = {0}});
    for (int v = 0; v < 600; ++v) {
      file.variable("v" + std::to_string(v)).write(decomposition, values_at(block(10, io), 0, v), 0);
    }
  });
  const Netcdf file(path);
  EXPECT_EQ(file.variables().size(), 601U);
  EXPECT_EQ(file.attribute_names("time").size(), 8U);
  EXPECT_TRUE(same(file.numbers("time"), {0.5}));
  for (int v = 0; v < 600; ++v) {
    ASSERT_TRUE(same(file.numbers("v" + std::to_string(v)), all_values(10, 1, v))) << v;
  }
}

TEST_P(Files, AnEmptyFileIsValid) {
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) { io.create(path, options).close(); });
  EXPECT_EQ(Netcdf(path).variables(), Names{});
  EXPECT_EQ(scratch.names(), Names{"out.nc"});
}

TEST_P(Files, ADimensionOfLengthZeroIsNotTheRecordDimension) {
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    auto file = io.create(path, options);
    EXPECT_TRUE(
        throws([&] { file.add_dimension("icebergs", 0); }, ErrorCode::invalid, {"'icebergs'", "length 0"}));
    EXPECT_TRUE(throws([&] { file.add_dimension("icebergs", -1); }, ErrorCode::invalid, {"'icebergs'"}));
  });
  const Netcdf file(path);
  int dimensions = -1;
  nc(nc_inq_ndims(file.id(), &dimensions));
  EXPECT_EQ(dimensions, 0);
}

TEST_P(Files, ARecordNumberIsNeededExactlyWhereThereAreRecords) {
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    History history(io, path, options, 10);
    auto fixed = history.file.add_variable<float>("fixed", {history.file.dimension("cell")});
    const Numbers values = values_at(history.indices);
    EXPECT_TRUE(throws([&] { history.variable.write(history.decomposition, values); }, ErrorCode::invalid,
                       {"'T'", "record number", "out.nc"}));
    EXPECT_TRUE(
        throws([&] { fixed.write(history.decomposition, values, 0); }, ErrorCode::invalid, {"'fixed'"}));
    EXPECT_TRUE(failure_of([&] { history.variable.write(history.decomposition, values, -1); }));
    history.write(0);
  });
  EXPECT_TRUE(holds_history(path, 10, 1));
}

TEST_P(Files, WhatWasNeverWrittenReadsAsFill) {
  run_job(shared_server(3), {.ranks = 2}, [&](Connection& io) {
    History history(io, path, options, 10);
    history.file.add_variable<short>("idle", history.variable.dimensions(), {.fill_value = -9});
    history.file.add_variable<double>("fixed", {history.file.dimension("cell")});
    history.write(0);
    history.write(2);
  });
  Numbers expected = all_values(10, 3);
  std::fill_n(expected.begin() + 10, 10, NC_FILL_FLOAT);
  const Netcdf file(path);
  EXPECT_TRUE(same(file.numbers("T"), expected));
  EXPECT_TRUE(same(file.numbers("idle"), Numbers(30, -9)));
  EXPECT_TRUE(same(file.numbers("fixed"), Numbers(10, NC_FILL_DOUBLE)));
}

TEST_P(Files, RecordsMayComeOutOfOrderAndTheLastWriteWins) {
  run_job(shared_server(3), {.ranks = 3}, [&](Connection& io) {
    History history(io, path, options, 5000);
    for (const int record : {3, 0, 2, 1}) {
      history.variable.write(history.decomposition, Numbers(history.indices.size(), -5), record);
      history.write(record);
    }
  });
  EXPECT_TRUE(holds_history(path, 5000, 4));
}

TEST_P(Files, AreReopenedUnnoticedAfterEviction) {
  run_job(small_pool(), {.ranks = 2}, [&](Connection& io) {
    History history(io, path, options, 100);
    history.write_records(0, 2);
    std::vector<History> others;
    for (int i = 0; i < 5; ++i) {
      others.emplace_back(io, scratch / ("other" + std::to_string(i)), options, 100).write(0);
      others.back().file.check();
    }
    history.write(2);
  });
  EXPECT_TRUE(holds_history(path, 100, 3));
}

TEST_P(Libraries, TwoHundredFilesGoThroughAPoolOfFour) {
  const Server& server = small_pool();
  const auto name = [&](int i) { return scratch / (std::to_string(i) + ".nc"); };
  const std::uint64_t descriptors = usage_of(server.pid(0)).descriptors;
  run_job(server, {.ranks = 2}, [&](Connection& io) {
    std::vector<History> files;
    for (int i = 0; i < 200; ++i) {
      files.emplace_back(io, name(i), options, 10 + i).write(0);
    }
    for (History& history : files) {
      history.write(1);
    }
    files.back().file.check();
    EXPECT_LT(usage_of(server.pid(0)).descriptors, descriptors + 30);
  });
  for (int i = 0; i < 200; ++i) {
    ASSERT_TRUE(holds_history(name(i), 10 + i, 2));
  }
}

// Without alignment all three aggregators write into one block of the file system, which MPI-IO's data
// sieving has been seen to corrupt in 3 files of 200. MILLRACE_TEST_FILES=1000 is the long form.
TEST_P(Libraries, ThreeByFiveFromThreeRanksIsNeverWrong) {
  const int files = setting("MILLRACE_TEST_FILES", 100);
  const auto name = [&](int i) { return scratch / (std::to_string(i) + ".nc"); };
  options.stripe_size = 1;
  options.header_reserve = 0;
  run_job(shared_server(3), {.ranks = 3}, [&](Connection& io) {
    const auto rows = io.decomposition({3, 5}, block(15, io));
    for (int i = 0; i < files; ++i) {
      auto file = io.create(name(i), options);
      auto variable = file.add_variable<int>("v", {file.add_dimension("y", 3), file.add_dimension("x", 5)});
      variable.write(rows, values_at(block(15, io), 0, i));
      file.close_async();
    }
  });
  for (int i = 0; i < files; ++i) {
    ASSERT_TRUE(same(Netcdf(name(i)).numbers("v"), all_values(15, 1, i))) << i;
  }
}

TEST_P(Files, PathsMayHoldColonsSpacesAndAnyLetters) {
  const Names names{"h_00:00:00.nc", "nfs:x.nc", "with a space.nc", "Ångström 海.nc"};
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    for (const std::string& name : names) {
      History written(io, scratch / name, options, 10);
      written.write(0);
      written.file.close();
      History(io, io.open(scratch / name, {.mode = Mode::append})).write(1);
    }
  });
  EXPECT_EQ(scratch.names(), names);
  for (const std::string& name : names) {
    EXPECT_TRUE(holds_history(scratch / name, 10, 2));
  }
}

TEST_P(Files, ARelativePathIsRankZerosAndStartsAtTheModel) {
  const Server& server = shared_server(2);
  const Path original = std::filesystem::current_path();
  std::filesystem::current_path(scratch.path());
  const auto failures = attempt(server, {.ranks = 2}, [&](Connection& io) {
    History(io, io.rank() == 0 ? "out.nc" : "other.nc", options, 10).write(0);
  });
  std::filesystem::current_path(original);
  EXPECT_FALSE(failures[0] || failures[1]);
  EXPECT_EQ(scratch.names(), Names{"out.nc"});
  EXPECT_TRUE(holds_history(path, 10, 1));
}

TEST_P(Files, AMissingDirectoryGivesThePathAndTheReason) {
  const auto failures = attempt(shared_server(2), {.ranks = 3}, [&](Connection& io) {
    History history(io, scratch / "missing/out.nc", options, 10);
    history.write(0);
    history.file.close();
  });
  EXPECT_TRUE(
      all_fail(failures, ErrorCode::not_found, {scratch / "missing/out.nc", "No such file or directory"}));
}

TEST_P(Files, OneThatFailsLeavesTheJobsOtherFilesAlone) {
  write_file(scratch / "plain", "not a directory");
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    History good(io, path, options, 10);
    History bad(io, scratch / "plain/out.nc", options, 10);
    good.write(0);
    bad.write(0);
    const Failure failure = failure_of([&] { bad.file.close(); });
    EXPECT_TRUE(says(failure ? failure->what() : "", {"plain/out.nc", "Not a directory"}));
    good.write(1);
  });
  EXPECT_TRUE(holds_history(path, 10, 2));
}

TEST_P(Files, TakeTheirNameOnlyAtClose) {
  write_file(path, "the one before");
  run_job(shared_server(2), {.ranks = 1}, [&](Connection& io) {
    History history(io, path, options, 10);
    history.write(0);
    history.file.sync();
    EXPECT_EQ(contents(path), "the one before");
    EXPECT_TRUE(holds_history(partial, 10, 1));
    history.write(1);
    history.file.close();
    EXPECT_TRUE(holds_history(path, 10, 2));
    EXPECT_FALSE(history.file.is_open());
    EXPECT_TRUE(throws([&] { history.write(2); }, ErrorCode::invalid, {"closed"}));
  });
  EXPECT_EQ(scratch.names(), Names{"out.nc"});
}

TEST_P(Files, MayBePublishedAtTheFirstSync) {
  options.publish_at_sync = true;
  run_job(shared_server(2), {.ranks = 1}, [&](Connection& io) {
    History history(io, path, options, 10);
    for (int record = 0; record < 3; ++record) {
      history.write(record);
      auto pending = history.file.sync_async();
      wait_until("the sync is ready", [&] { return pending.ready(); });
      EXPECT_TRUE(holds_history(path, 10, record + 1));
      pending.wait();
    }
  });
  EXPECT_EQ(scratch.names(), Names{"out.nc"});
}

TEST_P(Files, NoClobberKeepsWhatIsThere) {
  write_file(path, "the one before");
  options.clobber = false;
  const auto failures =
      attempt(shared_server(2), {.ranks = 2}, [&](Connection& io) { io.create(path, options).check(); });
  EXPECT_TRUE(all_fail(failures, ErrorCode::exists, {path}));
  EXPECT_EQ(contents(path), "the one before");
}

TEST_P(Files, ARefusalThatWasHandledBeforeAnyWriteIsNoFailure) {
  write_file(path, "the one before");
  options.clobber = false;
  Server& server = shared_server(2);
  const std::uint64_t failures = server.total("failures");
  run_job(server, {.ranks = 2}, [&](Connection& io) {
    EXPECT_TRUE(throws([&] { io.create(path, options).check(); }, ErrorCode::exists, {path}));
  });
  EXPECT_EQ(server.total("failures"), failures);
  run_job(server, {.ranks = 2}, [&](Connection& io) {
    History history(io, path, options, 10);
    history.write(0);
    EXPECT_TRUE(throws([&] { history.file.check(); }, ErrorCode::exists, {path}));
  });
  EXPECT_GT(server.total("failures"), failures);
}

TEST_P(Files, AnExceptionLeavesThemUnpublished) {
  const auto failures = attempt(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    try {
      History history(io, path, options, 10);
      history.write(0);
      throw std::domain_error("the model blew up");
    } catch (const std::domain_error&) {
      History(io, scratch / "dump.nc", options, 10).write(0);
    }
  });
  EXPECT_TRUE(all_fail(failures, ErrorCode::invalid, {path, "an exception"}));
  EXPECT_EQ(scratch.names(), (Names{"dump.nc", "out.nc.partial"}));
  EXPECT_TRUE(holds_history(partial, 10, 1));
}

}  // namespace
}  // namespace millrace::test
