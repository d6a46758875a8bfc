// The example programs, as real processes under mpirun.
#include <numeric>

#include "tests/integration/harness/judge.hpp"

namespace millrace::test {
namespace {

class Examples : public InScratch {
 protected:
  Outcome run_model(int ranks, const Command& arguments) {
    const Command environment{"env", "MILLRACE_CONTACT=" + shared_server(2).contact().string()};
    const Command model{Path(EXAMPLES) / "shallow_water", "--nx", "50", "--ny", "37"};
    return run(environment + mpirun(ranks) + model + arguments, scratch.path());
  }

  void run_model_into(const std::string& directory, int ranks, const Command& arguments) {
    create_directory(scratch / directory);
    const Outcome outcome = run_model(ranks, Command{"--output", directory} + arguments);
    ASSERT_EQ(outcome.status, 0) << outcome.output;
    EXPECT_TRUE(says(outcome.output, {directory + "/restart.nc", "blocked in output for [0-9.]+ ms"}));
  }
};

TEST_F(Examples, MinimalRunsWithASidecar) {
  const Command sidecar{MILLRACE_COMMAND, "run", "--aggregators", "2", "--"};
  const Outcome outcome = run(sidecar + mpirun(3) + Command{Path(EXAMPLES) / "minimal"}, scratch.path());
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  const Netcdf file(scratch / "minimal.nc");
  EXPECT_EQ(file.shape("T"), (std::vector<std::size_t>{10, 300}));
  EXPECT_TRUE(same(file.numbers("T", {9, 199}, {1, 2}), {285.5, 286.5}));
}

TEST_F(Examples, ShallowWaterStoppedOnFourRanksAndRestartedOnThreeEndsBitForBit) {
  ASSERT_NO_FATAL_FAILURE(run_model_into("unbroken", 1, {"--hours", "3"}));
  ASSERT_NO_FATAL_FAILURE(run_model_into("first", 4, {"--hours", "1", "--format", "cdf5"}));
  ASSERT_NO_FATAL_FAILURE(run_model_into("second", 3, {"--hours", "3", "--restart", "first/restart.nc"}));
  for (const char* field : {"step", "eta", "u", "v"}) {
    const std::string unbroken = Netcdf(scratch / "unbroken/restart.nc").bytes(field);
    EXPECT_TRUE(Netcdf(scratch / "second/restart.nc").bytes(field) == unbroken) << field;
    EXPECT_FALSE(Netcdf(scratch / "first/restart.nc").bytes(field) == unbroken) << field;
  }

  const Netcdf history(scratch / "second/history.nc");
  const auto volume = [&](std::size_t record) {
    const Numbers eta = history.numbers("eta", {record, 0, 0}, {1, 37, 50});
    return std::accumulate(eta.begin(), eta.end(), 0.0);
  };
  EXPECT_TRUE(same(history.numbers("time"), {7200, 10800}));
  EXPECT_GT(volume(0), 50);
  EXPECT_NEAR(volume(1), volume(0), 1e-3);

  ASSERT_NO_FATAL_FAILURE(run_model_into("six", 2, {"--hours", "6"}));
  ASSERT_NO_FATAL_FAILURE(run_model_into("second", 1, {"--hours", "6", "--restart", "unbroken/restart.nc"}));
  EXPECT_TRUE(Netcdf(scratch / "second/means.nc").bytes("eta") ==
              Netcdf(scratch / "six/means.nc").bytes("eta"));
}

TEST_F(Examples, ShallowWaterStopsOnAMissingDirectory) {
  const Outcome outcome = run_model(2, {"--output", "missing"});
  EXPECT_NE(outcome.status, 0);
  EXPECT_TRUE(says(outcome.output, {"missing/streams.toml", "No such file or directory"}));
}

}  // namespace
}  // namespace millrace::test
