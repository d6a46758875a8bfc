// Jobs: ranks that disagree, leave or lag, and what the server's exit status says.
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <future>

#include "tests/integration/harness/judge.hpp"

namespace millrace::test {
namespace {

using std::chrono::milliseconds;

class Disagreement : public InScratch {
 protected:
  // Of three ranks, the last calls `step` with `odd` set. The server must go on serving afterwards.
  void expect_caught(const std::function<void(Connection&, History&, bool odd)>& step) {
    const auto failures = attempt(shared_server(2), {.ranks = 3}, [&](Connection& io) {
      History history(io, path, {}, 30);
      history.write(0);
      step(io, history, io.rank() == 2);
      history.file.close();
    });
    EXPECT_TRUE(all_fail(failures, ErrorCode::disagreement, {"ranks? 2\\b|and 2\\b", "call"}));
    EXPECT_FALSE(exists(path));
    EXPECT_TRUE(same(Netcdf(partial).numbers("T", {0, 0}, {1, 30}), all_values(30)));

    run_job(shared_server(2), {.ranks = 2},
            [&](Connection& io) { History(io, scratch / "next.nc", {}, 30).write(0); });
    EXPECT_TRUE(holds_history(scratch / "next.nc", 30, 1));
  }
};

TEST_F(Disagreement, OnAName) {
  expect_caught(
      [](Connection&, History& history, bool odd) { history.file.add_variable<int>(odd ? "a" : "b"); });
}

TEST_F(Disagreement, OnAType) {
  expect_caught([](Connection&, History& history, bool odd) {
    history.file.add_variable("a", odd ? Type::int32 : Type::float32);
  });
}

TEST_F(Disagreement, OnALength) {
  expect_caught(
      [](Connection&, History& history, bool odd) { history.file.add_dimension("x", odd ? 4 : 5); });
}

TEST_F(Disagreement, OnTheShapeOfADecomposition) {
  expect_caught([](Connection& io, History&, bool odd) { io.decomposition({odd ? 900 : 9}, block(9, io)); });
}

TEST_F(Disagreement, OnARecord) {
  expect_caught([](Connection&, History& history, bool odd) { history.write(odd ? 2 : 1); });
}

TEST_F(Disagreement, OnTheOrderOfWrites) {
  expect_caught([](Connection&, History& history, bool odd) {
    auto other = history.file.add_variable<float>("S", history.variable.dimensions());
    (odd ? other : history.variable).write(history.decomposition, Numbers(10), 1);
    (odd ? history.variable : other).write(history.decomposition, Numbers(10), 1);
  });
}

TEST_F(Disagreement, ByASkippedWrite) {
  expect_caught([](Connection&, History& history, bool odd) { history.write_records(1, odd ? 1 : 2); });
}

TEST_F(Disagreement, ByAnExtraWrite) {
  expect_caught([](Connection&, History& history, bool odd) { history.write_records(1, odd ? 2 : 1); });
}

TEST_F(Disagreement, ByASyncThatOneRankMakes) {
  expect_caught([](Connection&, History& history, bool odd) {
    if (odd) {
      history.file.sync();
    }
  });
}

TEST_F(Disagreement, ByAReadAgainstAWrite) {
  expect_caught([](Connection&, History& history, bool odd) {
    if (odd) {
      history.read(0);
    } else {
      history.write(0);
    }
  });
}

TEST_F(Disagreement, ByAnExceptionSparesAFileThatAllRanksClosed) {
  const auto failures = attempt(shared_server(2), {.ranks = 3}, [&](Connection& io) {
    History history(io, path, {}, 3000);
    history.write_records(0, 5);
    history.file.close_async();
    if (io.rank() == 1) {
      throw Error(ErrorCode::invalid, "the model blew up");
    }
  });
  EXPECT_TRUE(is_error(failures[0], ErrorCode::connection, {"rank 1\\b"}));
  EXPECT_TRUE(holds_history(path, 3000, 5));
}

class Jobs : public InScratch {};

TEST_F(Jobs, RankZerosAttributeValuesWin) {
  run_job(shared_server(2), {.ranks = 3}, [&](Connection& io) {
    auto file = io.create(path);
    file.set_attribute("host", "node" + std::string(io.rank() + 1, '0'));
    file.add_variable<int>("rank").put_all(io.rank() + 10);
  });
  EXPECT_EQ(Netcdf(path).attribute("", "host").text(), "node0");
  EXPECT_TRUE(same(Netcdf(path).numbers("rank"), {10}));
}

TEST_F(Jobs, RanksMayHoldDifferentTypesInMemory) {
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    History history(io, path, {}, 4);
    if (io.rank() == 0) {
      history.variable.write(history.decomposition, std::vector<short>{1, 2}, 0);
    } else {
      history.write(0);
    }
  });
  EXPECT_TRUE(holds_history(path, 4, 1));
}

TEST_F(Jobs, WritesDoNotWaitForOtherRanksAndFreeTheirBuffer) {
  std::atomic<bool> first_is_done = false;
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    if (io.rank() == 1) {
      wait_until("rank 0 has written everything", [&] { return first_is_done.load(); });
    }
    History history(io, path, {}, 1000);
    for (int record = 0; record < 20; ++record) {
      Numbers values = values_at(history.indices, record);
      history.variable.write(history.decomposition, values, record);
      values.assign(values.size(), -1);
    }
    EXPECT_EQ(io.statistics().bytes_written, sizeof(float) * 20 * 500);
    history.file.close_async();
    first_is_done = true;
  });
  EXPECT_TRUE(holds_history(path, 1000, 20));
}

TEST_F(Jobs, FinishReportsWhatNobodyWaitedFor) {
  const auto failures = attempt(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    io.create(scratch / "missing/out.nc").close_async();
    History(io, path, {}, 10).write(0);
  });
  EXPECT_TRUE(all_fail(failures, ErrorCode::not_found, {"missing/out.nc"}));
  EXPECT_TRUE(holds_history(path, 10, 1));
}

TEST_F(Jobs, HandlesThatOutliveTheJobThrow) {
  auto io = connect({.job = fresh_job_id(), .contact = shared_server(2).contact()});
  EXPECT_EQ(io.aggregators(), 2);
  History history(io, path, {}, 10);
  history.write(0);
  io.finish();
  EXPECT_TRUE(failure_of([&] { history.write(1); }));
  EXPECT_TRUE(failure_of([&] { io.create(path); }));
  EXPECT_TRUE(holds_history(path, 10, 1));
}

TEST_F(Jobs, TwoCannotWriteOnePath) {
  const Server& server = shared_server(2);
  run_job(server, {.ranks = 1}, [&](Connection& io) {
    History history(io, path, {}, 10);
    history.write(0);
    history.file.check();
    const auto failures =
        attempt(server, {.ranks = 2}, [&](Connection& other) { other.create(scratch / "./out.nc").close(); });
    EXPECT_TRUE(all_fail(failures, ErrorCode::denied, {"out.nc"}));
    history.write(1);
  });
  EXPECT_TRUE(holds_history(path, 10, 2));
}

TEST_F(Jobs, TwoProcessesAsOneRankAreBothTold) {
  const ConnectOptions options{.job = fresh_job_id(), .size = 2, .contact = shared_server(2).contact()};
  auto io = connect(options);
  EXPECT_TRUE(throws([&] { connect(options); }, ErrorCode::disagreement, {"two processes", "rank 0\\b"}));
  EXPECT_TRUE(throws([&] { io.finish(); }, ErrorCode::disagreement, {"two processes", "rank 0\\b"}));
}

TEST_F(Jobs, EachConnectionOfOneLaunchIsAJobOfItsOwn) {
  setenv("PMI_RANK", "0", 1);
  setenv("PMI_SIZE", "2", 1);
  const ConnectOptions ocean = from_launcher({.contact = shared_server(2).contact()});
  const ConnectOptions ice = from_launcher({.contact = ocean.contact});
  unsetenv("PMI_RANK");
  unsetenv("PMI_SIZE");

  // Rank 0 joins both before rank 1 joins either.
  auto first = connect(ocean);
  auto second = connect(ice);
  auto late = std::async(std::launch::async, [&] {
    for (ConnectOptions options : {ocean, ice}) {
      options.rank = 1;
      connect(options).finish();
    }
  });
  EXPECT_FALSE(failure_of([&] { first.finish(); }));
  EXPECT_FALSE(failure_of([&] { second.finish(); }));
  late.get();
}

TEST_F(Jobs, AnExceptionFromWhileWaitingReachesTheCaller) {
  struct Interrupted {};
  auto io = connect(
      {.job = fresh_job_id(), .size = 2, .contact = shared_server(2).contact(), .while_waiting = [this] {
         if (exists(scratch / "interrupt")) {
           throw Interrupted{};
         }
       }});
  auto file = io.create(path);
  write_file(scratch / "interrupt", "");
  EXPECT_THROW(file.close(), Interrupted);
}

TEST_F(Jobs, AMissingServerIsNamed) {
  const auto call = [&] {
    connect({.job = "lonely", .contact = scratch / "nobody.json", .timeout = milliseconds(50)});
  };
  EXPECT_TRUE(throws(call, ErrorCode::connection, {"nobody.json"}));
}

TEST_F(Jobs, ARankThatNeverJoinsIsNamedAndTheExitStatusSaysSo) {
  Server server(2, {"--join-timeout", "500ms"});
  const auto failures =
      attempt(server, {.ranks = 3, .absent = 1}, [&](Connection& io) { io.create(path).close(); });
  EXPECT_TRUE(all_fail(failures, ErrorCode::connection, {"rank 1\\b"}));
  EXPECT_NE(server.stop(), 0);
}

TEST_F(Jobs, AFullServerRefusesOneMoreUntilThereIsRoom) {
  Server server(2, {"--jobs", "1"});
  run_job(server, {.ranks = 1}, [&](Connection& io) {
    io.create(path).check();
    EXPECT_TRUE(is_error(attempt(server, {1}, [](Connection&) {})[0], ErrorCode::connection, {"jobs"}));
  });
  for (int i = 0; i < 20; ++i) {
    run_job(server, {.ranks = 2}, [&](Connection& io) { History(io, path, {}, 10).write(0); });
  }
  EXPECT_TRUE(holds_history(path, 10, 1));
  EXPECT_EQ(server.stop(), 0) << server.log();
  EXPECT_FALSE(exists(server.contact()));
}

// MILLRACE_TEST_SOAK=100000 makes it a real soak.
TEST_F(Jobs, OpensAndClosesLeakNothing) {
  constexpr int cycles_per_job = 50;
  const int aggregators = setting("MILLRACE_TEST_AGGREGATORS", 2);
  const Server server(aggregators);
  const auto cycle = [&](Connection& io, int number) {
    History written(io, path, {.format = both_libraries[number % 2]}, 100);
    written.write(0);
    written.file.close();
    written.decomposition.free();
    History opened(io, io.open(path));
    EXPECT_TRUE(same(opened.read(0), values_at(opened.indices)));
    opened.file.close();
    opened.decomposition.free();
  };
  // One connection lasts throughout, and others come and go.
  auto lasting = connect({.job = fresh_job_id(), .contact = server.contact()});
  const auto soak = [&](int opens) {
    for (int done = 0; done < opens; done += 2 * (cycles_per_job + 1)) {
      run_job(server, {.ranks = 2}, [&](Connection& io) { cycle(io, done / 2); });
      for (int number = 0; number < cycles_per_job; ++number) {
        cycle(lasting, number);
      }
    }
    return std::vector{usage_of(getpid()), usage_of(server.pid(0)), usage_of(server.pid(aggregators - 1))};
  };

  const auto warm = soak(100);
  const auto soaked = soak(setting("MILLRACE_TEST_SOAK", 300));
  for (std::size_t process = 0; process < warm.size(); ++process) {
    EXPECT_LE(soaked[process].descriptors, warm[process].descriptors + 2) << process;
    if (rss_is_meaningful) {
      EXPECT_LT(soaked[process].rss, warm[process].rss + 5 * mebibyte) << process;
    }
    RecordProperty("rss_kib_" + std::to_string(process), std::to_string(warm[process].rss >> 10) + " to " +
                                                             std::to_string(soaked[process].rss >> 10));
  }
  lasting.finish();
}

}  // namespace
}  // namespace millrace::test
