// Ranks and aggregators that are killed, stopped or cut off.
#include <algorithm>
#include <array>
#include <csignal>
#include <future>
#include <list>

#include "tests/faults/relay.hpp"
#include "tests/integration/harness/judge.hpp"

namespace millrace::test {
namespace {

constexpr std::int64_t cells = 70000;  // too many to travel whole
constexpr std::uint64_t record_bytes = cells * sizeof(float);
constexpr std::chrono::seconds short_timeout{2};

Server& impatient_server() {
  return shared_server(2, {"--timeout", std::to_string(short_timeout.count()) + "s"});
}

Job job_without(int rank) {
  return {.ranks = 3, .options = {.job = fresh_job_id()}, .absent = rank};
}

// The process that plays a job's absent rank.
Command absentee(const Server& server, const Job& job, const Path& path, Format format, int records) {
  return {TEST_RANK,
          server.contact(),
          job.options.job,
          std::to_string(job.absent.value_or(0)),
          std::to_string(job.ranks),
          path,
          std::to_string(static_cast<int>(format)),
          std::to_string(cells),
          std::to_string(records)};
}

class Ranks : public ByFormat {
 protected:
  // The job's other ranks write their records and wait in close().
  std::future<std::vector<Failure>> start(const Server& server, const Job& job, const Path& file,
                                          int records) {
    return std::async(std::launch::async, attempt, std::cref(server), job, [=, this](Connection& io) {
      History history(io, file, options, cells);
      history.write_records(0, records);
      history.file.close();
    });
  }

  // The victim writes five records and the others six. Nothing is synced.
  void expect_five_records_survive(Server& server, int rank, int signal) {
    const Job job = job_without(rank);
    const std::uint64_t before = server.total("bytes_written");
    Process victim(absentee(server, job, path, options.format, 5));
    auto others = start(server, job, path, 6);
    wait_until("five records have arrived",
               [&] { return server.total("bytes_written") >= before + 5 * record_bytes; });
    victim.wait_for_output("written");
    victim.signal(signal);
    EXPECT_TRUE(all_fail(others.get(), ErrorCode::connection, {"rank " + std::to_string(rank) + "\\b"}));

    victim.signal(SIGCONT);
    victim.signal(SIGUSR1);
    EXPECT_EQ(victim.wait(), signal == SIGKILL ? 128 + SIGKILL : 1) << victim.output();
    EXPECT_FALSE(exists(path));
    const Numbers stored = Netcdf(partial).numbers("T");
    Numbers expected = all_values(cells, 5);
    expected.resize(std::max(stored.size(), expected.size()), NC_FILL_FLOAT);
    EXPECT_TRUE(same(stored, expected));
  }
};
FOR_FORMATS(Ranks, both_libraries);

TEST_P(Ranks, OneThatCallsExitDeliversWhatItWrote) {
  Server server(2);
  Process rank(absentee(server, {.options = {.job = "leaving"}}, path, options.format, 5));
  rank.wait_for_output("written");
  rank.signal(SIGUSR2);
  EXPECT_EQ(rank.wait(), 0) << rank.output();
  wait_until("the file has its name", [&] { return exists(path); });
  EXPECT_TRUE(holds_history(path, cells, 10));
}

TEST_P(Ranks, AnExitHandlerCanStillCloseAFile) {
  Process rank(absentee(shared_server(2), {.options = {.job = fresh_job_id()}}, path, options.format, 5));
  rank.wait_for_output("written");
  rank.signal(SIGHUP);
  EXPECT_EQ(rank.wait(), 0) << rank.output();
  EXPECT_TRUE(holds_history(path, cells, 5));
}

TEST_P(Ranks, ExitFromASignalHandlerDoesNotWaitForTheCallThatItInterrupted) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "TSan rightly reports such a handler";
#endif
  Process rank(absentee(shared_server(2), job_without(0), path, options.format, 5));
  rank.wait_for_output("written");
  rank.signal(SIGUSR1);
  rank.wait_for_output("closing");
  const Path status = "/proc/" + std::to_string(rank.pid()) + "/stat";
  wait_until("the rank waits for the others",
             [&] { return contents(status).find(") S") != std::string::npos; });
  rank.signal(SIGALRM);
  EXPECT_EQ(rank.wait(), 3);
  EXPECT_TRUE(says(rank.output(), {"a signal handler cannot use the connection"}));
}

TEST_P(Ranks, AKilledOneIsNamedAndItsUnsyncedRecordsAreKept) {
  Server server(2);
  for (const int rank : {0, 1}) {
    expect_five_records_survive(server, rank, SIGKILL);
  }
  EXPECT_NE(server.stop(), 0);
}

TEST_P(Ranks, OneStoppedPastTheTimeoutCountsAsDead) {
  expect_five_records_survive(impatient_server(), 2, SIGSTOP);
}

TEST_P(Ranks, AStoppedOneHoldsUpItsOwnJobOnly) {
  const Server& server = shared_server(2);
  const Job job = job_without(1);
  Process sleeper(absentee(server, job, path, options.format, 40));
  sleeper.wait_for_output("written");
  sleeper.signal(SIGSTOP);
  auto others = start(server, job, path, 40);

  run_job(server, {.ranks = 2},
          [&](Connection& io) { History(io, scratch / "other.nc", options, cells).write_records(0, 40); });
  EXPECT_TRUE(holds_history(scratch / "other.nc", cells, 40));
  EXPECT_FALSE(exists(path));

  sleeper.signal(SIGCONT);
  sleeper.signal(SIGUSR1);
  EXPECT_EQ(sleeper.wait(), 0) << sleeper.output();
  EXPECT_EQ(std::ranges::count(others.get(), true, &Failure::has_value), 0);
  EXPECT_TRUE(holds_history(path, cells, 40));
}

TEST_P(Ranks, OfTwentyJobsOnlyThoseThatLoseOneFail) {
  const Server& server = shared_server(2);
  const auto name = [&](int i) { return scratch / (std::to_string(i) + ".nc"); };
  std::list<Process> processes;
  std::vector<std::future<std::vector<Failure>>> others;
  for (int i = 0; i < 20; ++i) {
    const Job job = job_without(i % 3);
    processes.emplace_back(absentee(server, job, name(i), options.format, 10));
    others.push_back(start(server, job, name(i), 10));
  }
  for (Process& process : processes) {
    process.wait_for_output("written");
  }
  for (int i = 0; Process & process : processes) {
    process.signal(i++ % 4 == 0 ? SIGKILL : SIGUSR1);
  }

  for (int i = 0; i < 20; ++i) {
    const auto failures = others[i].get();
    if (i % 4 == 0) {
      EXPECT_TRUE(all_fail(failures, ErrorCode::connection, {"rank " + std::to_string(i % 3) + "\\b"})) << i;
      EXPECT_FALSE(exists(name(i)));
    } else {
      ASSERT_FALSE(failures[0] || failures[1]) << i << server.log();
      EXPECT_TRUE(holds_history(name(i), cells, 10));
    }
  }
}

class Relaunch : public InScratch {};

TEST_F(Relaunch, UnderTheNameOfAJobThatDiedWhileConnectingIsToldSo) {
  const Server& server = shared_server(2);
  const Job job = job_without(1);
  const ConnectOptions options{.job = job.options.job, .size = job.ranks, .contact = server.contact()};
  auto io = connect(options);
  Process victim(absentee(server, job, path, Format::cdf5, 0));
  victim.wait_for_output("written");
  victim.signal(SIGKILL);
  EXPECT_TRUE(
      throws([&] { History(io, path, {}, cells).file.close(); }, ErrorCode::connection, {"rank 1\\b"}));
  EXPECT_TRUE(throws([&] { connect(options); }, ErrorCode::connection, {"name of its own", "rank 1\\b"}));
}

class SlowRank : public InScratch {};

TEST_F(SlowRank, IsNamedButNotDead) {
  const Server& server = impatient_server();
  run_job(server, {.ranks = 2, .options = {.timeout = short_timeout}}, [&](Connection& io) {
    History history(io, path, {}, cells);
    history.write_records(0, 4);
    if (io.rank() == 1) {
      // The warning comes when the stall has lasted for the timeout.
      wait_until("the server names the rank", [&] {
        return server.log().find("waiting for rank 1 in write of T, record 4") != std::string::npos;
      });
    }
    history.write(4);
  });
  EXPECT_TRUE(holds_history(path, cells, 5));
}

class Aggregators : public ByFormat {
 protected:
  // Two records are synced; then rank 0 calls `strike`, and the job goes on writing until it is told.
  void expect_synced_records_survive(Server& server, const std::function<void()>& strike) {
    const auto failures =
        attempt(server, {.ranks = 3, .options = {.staging = mebibyte, .timeout = short_timeout}},
                [&](Connection& io) {
                  History history(io, path, options, cells);
                  history.write_records(0, 2);
                  history.file.sync();
                  if (io.rank() == 0) {
                    strike();
                  }
                  history.write_records(2, 100);
                  history.file.close();
                });
    for (const Failure& failure : failures) {
      EXPECT_TRUE(is_error(failure, ErrorCode::connection, {"aggregator|server"}));
    }
    EXPECT_NE(server.wait(), 0);
    EXPECT_FALSE(exists(path));
    EXPECT_TRUE(same(Netcdf(partial).numbers("T", {0, 0}, {2, cells}), all_values(cells, 2)));

    // A later run takes up the file.
    rename(partial, path);
    run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
      History(io, io.open(path, {.mode = Mode::append})).write_records(2, 100);
    });
    EXPECT_TRUE(holds_history(path, cells, 100));
  }

  // netCDF-4 loses the aggregator that sequences the steps, and CDF-5 the other.
  int victim() const { return options.format == Format::netcdf4 ? 0 : 1; }
};
FOR_FORMATS(Aggregators, both_libraries);

TEST_P(Aggregators, AKilledOneFailsEveryRank) {
  Server server(2);
  expect_synced_records_survive(server, [&] { kill(server.pid(victim()), SIGKILL); });
}

TEST_P(Aggregators, AStoppedOneFailsEveryRank) {
  Server server(2, {"--timeout", std::to_string(short_timeout.count()) + "s"});
  expect_synced_records_survive(server, [&] { kill(server.pid(victim()), SIGSTOP); });
}

TEST_P(Aggregators, StoppingTheServerTellsTheJobAndKeepsItsRecords) {
  Server server(2);
  expect_synced_records_survive(server, [&] { server.stop(); });
}

class Connections : public ByRoute {};
FOR_ROUTES(Connections, both_libraries);

TEST_P(Connections, CutInMidWriteAndMidReadTheyHeal) {
  constexpr int records = 8;
  Relay relay(impatient_server());
  relay.cut_every(700001);
  const Job job{.ranks = 3,
                .options = {.contact = relay.contact(), .staging = 256 << 10, .transport = Transport::tcp}};
  run_job(impatient_server(), job, [&](Connection& io) {
    History history(io, path, options, cells);
    history.indices = round_robin(cells, io);
    history.decomposition = io.decomposition({cells}, history.indices, route);
    history.write_records(0, records);
    for (int record = 0; record < records; ++record) {
      EXPECT_TRUE(same(history.read(record), values_at(history.indices, record)));
    }
  });
  EXPECT_GE(relay.cuts(), 2);
  EXPECT_TRUE(holds_history(path, cells, records));
}

// Each rank's messages to one aggregator are held back until the other aggregator has had its own.
TEST_P(Connections, TheOrderOfArrivalDoesNotMatter) {
  const Server& server = shared_server(2);
  std::array<Relay, 2> relays{Relay(server), Relay(server)};
  std::atomic<int> delivered = 0;
  const Model model = [&](Connection& io) {
    Relay& relay = relays.at(io.rank());
    History history(io, path, options, cells);
    history.indices = round_robin(cells, io);
    history.decomposition = io.decomposition({cells}, history.indices, route);
    history.write(0);
    history.file.check();

    relay.hold(1 - io.rank());
    const std::uint64_t before = relay.bytes_passed();
    history.write_records(1, 3);
    wait_until("some data has passed", [&] { return relay.bytes_passed() >= before + record_bytes / 4; });
    ++delivered;
    wait_until("the other rank's has too", [&] { return delivered == 2; });
    relay.hold(-1);
  };
  const std::string name = fresh_job_id();
  const auto play = [&](int rank) {
    run_job(server,
            {.ranks = 2,
             .options = {.job = name, .contact = relays.at(rank).contact(), .transport = Transport::tcp},
             .absent = 1 - rank},
            model);
  };
  auto second = std::async(std::launch::async, play, 1);
  play(0);
  second.get();
  EXPECT_TRUE(holds_history(path, cells, 3));
}

}  // namespace
}  // namespace millrace::test
