// The jobs of one process, which share its staging and its messaging thread.
#include <deque>
#include <fstream>

#include "tests/integration/harness/judge.hpp"

namespace millrace::test {
namespace {

class JobsOfOneProcess : public InScratch {
 protected:
  static constexpr std::int64_t cells = 20'000;

  static std::ptrdiff_t threads() {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  }

  static int staging_buffers() {
    std::ifstream maps("/proc/self/maps");
    int count = 0;
    for (std::string line; std::getline(maps, line);) {
      count += line.find("millrace-staging") != std::string::npos ? 1 : 0;
    }
    return count;
  }

  Connection join(const std::string& job, int rank = 0, int size = 1) const {
    return connect({.job = job, .rank = rank, .size = size, .contact = server.contact(), .staging = staging});
  }

  Server server{2};
  std::optional<std::uint64_t> staging;
};

TEST_F(JobsOfOneProcess, AHundredHaveTheThreadsAndTheStagingOfOne) {
  std::deque<Connection> jobs;
  std::deque<History> histories;
  jobs.push_back(join("0"));
  const std::ptrdiff_t threads_of_one = threads();
  for (int job = 1; job < 100; ++job) {
    jobs.push_back(join(std::to_string(job)));
  }
  for (Connection& io : jobs) {
    histories.emplace_back(io, scratch / (std::to_string(histories.size()) + ".nc"), CreateOptions{}, cells)
        .write(0);
  }
  EXPECT_LE(threads(), threads_of_one);
  EXPECT_EQ(staging_buffers(), 1);
  for (History& history : histories) {
    history.write(1);
    EXPECT_TRUE(same(history.read(0), values_at(history.indices)));
    history.file.close();
    EXPECT_TRUE(holds_history(history.file.path(), cells, 2));
  }
  jobs.clear();
  EXPECT_EQ(staging_buffers(), 0);
}

// Rank 1 of the stalled job is ahead of rank 0, so its values can go nowhere, and fill the staging.
TEST_F(JobsOfOneProcess, OneThatHasFilledTheStagingHoldsUpNoOther) {
  constexpr int records = 4;
  staging = 4096;
  Connection ahead = join("stalled", 1, 2);
  Connection behind = join("stalled", 0, 2);
  History early(ahead, scratch / "stalled.nc", {}, 512);
  early.write_records(0, records);

  Connection other = join("other");
  ASSERT_EQ(staging_buffers(), 2);
  History history(other, path, {}, cells);
  history.write_records(0, 2);
  EXPECT_TRUE(same(history.read(1), values_at(history.indices, 1)));
  other.finish();
  EXPECT_TRUE(holds_history(path, cells, 2));

  History late(behind, scratch / "stalled.nc", {}, 512);
  late.write_records(0, records);
  Pending closing = early.file.close_async();
  late.file.close();
  closing.wait();
  EXPECT_TRUE(holds_history(scratch / "stalled.nc", 512, records));
}

TEST_F(JobsOfOneProcess, ALargePutAndGetPassAnotherJobsFullStaging) {
  constexpr std::int64_t many = 300'000;
  staging = 1U << 20;
  Connection ahead = join("stalled", 1, 2);
  Connection behind = join("stalled", 0, 2);
  History early(ahead, scratch / "stalled.nc", {}, 1 << 19);
  early.write(0);

  Connection second_rank = join("putting", 1, 2);
  Connection first_rank = join("putting", 0, 2);
  History putting(second_rank, path, {}, many);
  History idle(first_rank, path, {}, many);
  const Slab record{.start = {0, 0}, .count = {1, many}};
  putting.variable.put(all_values(many), record);
  EXPECT_TRUE(same(putting.variable.get<double>(record), all_values(many)));
  Pending closing = putting.file.close_async();
  idle.file.close();
  closing.wait();
  EXPECT_TRUE(holds_history(path, many, 1));
  History(behind, scratch / "stalled.nc", {}, 1 << 19).write(0);
}

TEST_F(JobsOfOneProcess, OneThatLeavesKeepsItsRoomUntilItsValuesAreStored) {
  staging = 256U << 10;
  Connection lasting = join("lasting");
  History history(lasting, path, {}, cells);
  for (int record = 0; record < 10; ++record) {
    {
      Connection leaving = join("leaving");
      History(leaving, scratch / ("left" + std::to_string(record) + ".nc"), {}, cells).write_records(0, 3);
    }
    history.write(record);
  }
  lasting.finish();
  EXPECT_TRUE(holds_history(path, cells, 10));
  server.stop();
  for (int record = 0; record < 10; ++record) {
    EXPECT_TRUE(same(Netcdf(scratch / ("left" + std::to_string(record) + ".nc.partial")).numbers("T"),
                     all_values(cells, 3)));
  }
}

}  // namespace
}  // namespace millrace::test
