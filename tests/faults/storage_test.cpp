// Storage that is full, failing or stalled, and data far larger than the budgets.
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <future>
#include <numeric>

#include "tests/integration/harness/judge.hpp"

namespace millrace::test {
namespace {

constexpr std::int64_t many_cells = mebibyte / sizeof(float);

const Command with_faulty_storage{"env", std::string("LD_PRELOAD=") + FAULTY_STORAGE};

// What follows it sees a tmpfs at `directory`, in a mount namespace of its own.
Command with_tmpfs(const Path& directory, const std::string& mount_options) {
  return {"unshare", "--map-root-user",
          "--mount", "sh",
          "-c",      R"(mount -t tmpfs -o "$1" tmpfs "$2" && shift 2 && exec "$@")",
          "sh",      mount_options,
          directory};
}

class Storage : public ByFormat {
 protected:
  // Records of 1 MiB. Rank 0 calls `strike` when two have been synced.
  std::vector<Failure> write_through(
      const Server& server, const std::function<void()>& strike = [] {}) {
    return attempt(server, {.ranks = 3}, [&](Connection& io) {
      History history(io, path, options, many_cells);
      history.write_records(0, 2);
      history.file.sync();
      if (io.rank() == 0) {
        strike();
      }
      history.write_records(2, 16);
      history.file.close();
    });
  }

  std::vector<Failure> write_a_little(const Server& server) {
    return attempt(server, {.ranks = 2}, [&](Connection& io) { History(io, path, options, 5000).write(0); });
  }

  bool may_mount() const { return run(with_tmpfs(scratch.path(), "size=1m") + Command{"true"}).status == 0; }

  static Path as_seen_by(const Server& server, const Path& file) {
    return "/proc/" + std::to_string(server.pid(0)) + "/root" + file.string();
  }

  static void limit_file_size(const Server& server, rlim_t bytes) {
    const rlimit limit{.rlim_cur = bytes, .rlim_max = RLIM_INFINITY};
    for (const int aggregator : {0, 1}) {
      ASSERT_EQ(prlimit(server.pid(aggregator), RLIMIT_FSIZE, &limit, nullptr), 0);
    }
  }

  static void expect_two_records(const Path& file) {
    EXPECT_TRUE(same(Netcdf(file).numbers("T", {0, 0}, {2, many_cells}), all_values(many_cells, 2)));
  }

  // A failure of storage may end the server by itself.
  static void expect_failing_exit(Server& server) {
    failure_of([&] { server.stop(); });
    EXPECT_NE(server.wait(), 0) << server.log();
  }
};
FOR_FORMATS(Storage, both_libraries);

TEST_P(Storage, AFullFileSystemFailsEveryRankAndKeepsWhatWasSynced) {
  if (!may_mount()) {
    GTEST_SKIP() << "this user may not mount a tmpfs in a namespace";
  }
  Server server(2, {}, with_tmpfs(scratch.path(), "size=8m"));
  path = as_seen_by(server, path);
  EXPECT_TRUE(all_fail(write_through(server), ErrorCode::storage, {path, "No space left on device"}));
  EXPECT_FALSE(exists(path));
  const Scratch outside;
  copy_file(as_seen_by(server, partial), outside / "copy.nc");
  expect_two_records(outside / "copy.nc");

  // Now there is no room even for a header.
  remove(as_seen_by(server, partial));
  write_file(as_seen_by(server, scratch / "ballast"), std::string(8 * mebibyte, 'b'));
  EXPECT_TRUE(all_fail(write_a_little(server), ErrorCode::storage, {path, "No space left on device"}));

  remove(as_seen_by(server, scratch / "ballast"));
  EXPECT_FALSE(write_a_little(server)[0]);
  expect_failing_exit(server);
}

TEST_P(Storage, AnUnwritableDirectoryGivesThePathAndTheReason) {
  if (!may_mount()) {
    GTEST_SKIP() << "this user may not mount a tmpfs in a namespace";
  }
  Server server(2, {}, with_tmpfs(scratch.path(), "ro"));
  path = as_seen_by(server, path);
  EXPECT_TRUE(all_fail(write_a_little(server), ErrorCode::denied, {path, "Read-only file system"}));
  expect_failing_exit(server);
}

// The limits fall in the header, in the data, and just short of the end.
TEST_P(Storage, AFileSizeLimitFailsEveryRankWhereverItFalls) {
  Server server(2);
  ASSERT_FALSE(write_through(server)[0]);
  const std::uintmax_t whole = file_size(path);
  for (const std::uintmax_t limit : {whole - 1, whole / 2, whole / 16, std::uintmax_t{10000}}) {
    limit_file_size(server, limit);
    EXPECT_TRUE(all_fail(write_through(server), ErrorCode::storage, {path, "File too large"})) << limit;
  }
  EXPECT_TRUE(holds_history(path, many_cells, 16));
  expect_failing_exit(server);
}

TEST_P(Storage, AFailingWriteFailsEveryRank) {
  Server server(2, {}, with_faulty_storage);
  const auto failures = write_through(server, [&] { write_file(scratch / "fail-write", ""); });
  EXPECT_TRUE(all_fail(failures, ErrorCode::storage, {path}));
  expect_failing_exit(server);
  EXPECT_FALSE(exists(path));
  expect_two_records(partial);
}

// Open MPI's own MPI-IO reports success for such a write.
TEST_P(Storage, AFailingWriteIsNoticedUnderOmpioToo) {
  Server server(2, {}, with_faulty_storage + Command{"OMPI_MCA_io=ompio"});
  const auto failures = write_through(server, [&] { write_file(scratch / "fail-write", ""); });
  EXPECT_TRUE(all_fail(failures, ErrorCode::storage, {path}));
  expect_failing_exit(server);
  EXPECT_FALSE(exists(path));
  expect_two_records(partial);
}

TEST_P(Storage, AFailingFlushFailsEveryRank) {
  Server server(2, {}, with_faulty_storage);
  const auto failures = write_through(server, [&] { write_file(scratch / "fail-flush", ""); });
  EXPECT_TRUE(all_fail(failures, ErrorCode::storage, {path}));
  expect_failing_exit(server);
  EXPECT_FALSE(exists(path));
}

TEST_P(Storage, AHungWriteEndsTheServerAfterTellingEveryRank) {
  Server server(2, {"--storage-timeout", "2s"}, with_faulty_storage);
  for (const Failure& failure : write_through(server, [&] { write_file(scratch / "stall", ""); })) {
    EXPECT_TRUE(is_error(failure, ErrorCode::storage, {"storage hangs"}));
  }
  EXPECT_NE(server.wait(), 0);
  EXPECT_TRUE(says(server.log(), {"waiting for storage: no aggregator has moved a byte for 1 s"}));
  expect_two_records(partial);
}

// One step takes about twice the timeout, and aggregator 0 spends it waiting for the other.
TEST_P(Storage, ALongStepThatMakesProgressIsNoHang) {
  constexpr std::int64_t wide = 8 << 20;
  Server server(2, {"--storage-timeout", "2s", "--jobs", "1", "--memory", "1GiB"}, with_faulty_storage);
  write_file(scratch / ("slow-" + std::to_string(server.pid(1))), "");
  run_job(server, {.ranks = 1}, [&](Connection& io) { History(io, path, options, wide).write(0); });
  EXPECT_TRUE(same(Netcdf(path).numbers("T", {0, wide - 1}, {1, 1}), values_at({wide - 1})));
  EXPECT_EQ(server.stop(), 0);
}

// 125 MiB arrive for budgets of 8 MiB in all.
TEST_P(Storage, WhileItStallsClientsWaitAndMemoryStaysFlat) {
  constexpr std::int64_t narrow = 32768;
  Server server(2, {"--memory", "2MiB", "--jobs", "1"}, with_faulty_storage);
  std::atomic<int> written = 0;
  std::atomic<int> waits = 0;
  const Job job{.ranks = 2, .options = {.staging = 2 * mebibyte, .while_waiting = [&] { ++waits; }}};
  auto finished = std::async(std::launch::async, run_job, std::cref(server), job, [&](Connection& io) {
    History history(io, path, options, narrow);
    for (int record = 0; record < 1000; ++record) {
      history.write(record);
      written += io.rank();
      if (record == 0) {
        history.file.sync();
        write_file(scratch / "stall", "");
      }
      if (record == 1) {
        wait_until("storage stalls", [&] { return exists(scratch / "stalled"); });
      }
    }
  });

  wait_until("storage stalls", [&] { return exists(scratch / "stalled"); });
  const std::array before{usage_of(server.pid(0)), usage_of(server.pid(1))};
  waits = 0;
  wait_until("the ranks have waited for a while", [&] { return waits >= 10; });
  EXPECT_LE(written, 8 * mebibyte / (narrow * sizeof(float)) + 2);
  remove(scratch / "stall");
  finished.get();

  for (const int aggregator : {0, 1}) {
    if (rss_is_meaningful) {
      EXPECT_LT(usage_of(server.pid(aggregator)).peak_rss, before.at(aggregator).rss + 12 * mebibyte);
    }
  }
  EXPECT_TRUE(holds_history(path, narrow, 1000));
  EXPECT_EQ(server.stop(), 0) << server.log();
}

// MILLRACE_TEST_MIB is the size of each; 800 is the long form.
TEST_P(Storage, ThreeLargeVariablesPassThroughOneAggregatorWithinItsBudget) {
  const std::size_t rows = setting("MILLRACE_TEST_MIB", 128);
  constexpr std::size_t columns = mebibyte / sizeof(double);
  Server server(1, {"--memory", "16MiB"});
  run_job(server, {.ranks = 2}, [&](Connection& io) {
    const std::size_t first = io.rank() * rows / 2;
    const auto halves =
        io.decomposition({rows, columns}, Box{.start = {first, 0}, .count = {rows / 2, columns}});
    Numbers values(halves.local_size());
    std::iota(values.begin(), values.end(), static_cast<double>(first * columns));
    auto file = io.create(path, options);
    const std::vector dimensions{file.add_dimension("row", rows), file.add_dimension("column", columns)};
    for (const char* name : {"a", "b", "c"}) {
      file.add_variable<double>(name, dimensions);
    }
    for (auto& variable : file.variables()) {
      variable.write(halves, values);
    }
  });
  if (rss_is_meaningful) {
    EXPECT_LT(usage_of(server.pid(0)).peak_rss, (16 + 100) * mebibyte);
  }

  const Netcdf file(path);
  for (const char* name : {"a", "b", "c"}) {
    for (std::size_t row = 0; row < rows; ++row) {
      const std::size_t column = (columns - 100) * row / (rows - 1);
      Numbers expected(100);
      std::iota(expected.begin(), expected.end(), static_cast<double>(row * columns + column));
      ASSERT_TRUE(same(file.numbers(name, {row, column}, {1, 100}), expected)) << name << " row " << row;
    }
  }
}

}  // namespace
}  // namespace millrace::test
