#include <gtest/gtest.h>

#include "server/telemetry/job_history.hpp"
#include "server/telemetry/views.hpp"
#include "tests/unit/messages.hpp"

namespace millrace::server {
namespace {

using namespace std::chrono_literals;

// The advice, up to its colon, for a model that ran for 100 s beside one aggregator.
std::string verdict(RankTimes rank, Phase phase, double busy_s, AggregatorStatus status = {}) {
  rank.connected_s = 100;
  status.jobs = {{.ranks = 1, .ranks_reported = 1, .program = rank}};
  status.phases_s[index_of(phase)] = busy_s;
  const std::string advice = advise(Overview({status}));
  return advice.substr(0, advice.find(':'));
}

const RankTimes in_staging{.blocked_s = 40, .staging_s = 35};
const RankTimes in_results{.blocked_s = 40, .results_s = 35};

TEST(Advice, FollowsTheModelsTimeWhileTheAggregatorsHaveSomeToSpare) {
  EXPECT_EQ(verdict({.blocked_s = 4}, Phase::write, 95), "output costs the model under 5% of its time");
  EXPECT_EQ(verdict({.blocked_s = 40}, Phase::write, 95),
            "the time went on the ranks themselves, copying and setting up");
  EXPECT_EQ(verdict(in_results, Phase::write, 5), "the aggregators were idle while the model waited");
  EXPECT_EQ(verdict(in_staging, Phase::write, 45), "staging was full, yet the aggregators had time to spare");
  EXPECT_EQ(verdict(in_results, Phase::flush, 45), "the model mostly awaited results");
}

TEST(Advice, NamesTheBottleneckOfAggregatorsThatHaveNone) {
  EXPECT_EQ(verdict(in_staging, Phase::write, 95), "storage-bound");
  EXPECT_EQ(verdict(in_staging, Phase::codec, 95), "compression-bound");
  EXPECT_EQ(verdict(in_staging, Phase::exchange, 95), "exchange-bound");
  EXPECT_EQ(verdict(in_staging, Phase::wait, 95), "the aggregators mostly waited for each other");
  EXPECT_EQ(verdict(in_results, Phase::decompose, 95), "checking maps took longest");
  EXPECT_EQ(verdict(in_results, Phase::read, 45, {{.bytes_read = 1}}), "storage-bound");
  EXPECT_EQ(verdict(in_staging, Phase::write, 95, {{.steps_cpu_s = 90}}), "processor-bound");
  EXPECT_EQ(verdict(in_staging, Phase::write, 45, {.network_cpu_s = 90}), "receiving-bound");
  EXPECT_EQ(verdict(in_staging, Phase::write, 95, {{.evictions = 900, .files_opened = 100}}),
            "files were closed and reopened again and again");
  EXPECT_EQ(verdict(in_staging, Phase::write, 95, {{.failures = 1}}), "mend the failure first");
}

// The whole advice for a model that mostly awaited results, longest in `call`.
std::string advice_for_relinked(const std::string& closing, const std::string& call,
                                Phase phase = Phase::flush) {
  const RankTimes rank{
      .connected_s = 100, .blocked_s = 40, .results_s = 35, .calls_s = {{"write", 5}, {call, 35}}};
  AggregatorStatus status;
  status.jobs = {{.ranks = 1, .ranks_reported = 1, .program = rank, .closing = closing}};
  status.phases_s[index_of(phase)] = 45;
  return advise(Overview({status}));
}

TEST(Advice, AsksNoChangeOfARelinkedModelsCalls) {
  EXPECT_TRUE(advice_for_relinked("wait", "close").ends_with("at its default, background"));
  EXPECT_TRUE(advice_for_relinked("unguarded", "close").ends_with("into the executable itself"));
  EXPECT_TRUE(advice_for_relinked("background", "sync").ends_with("raise --memory"));
  EXPECT_TRUE(
      advice_for_relinked("background", "finish").ends_with("compress with a [[file]] rule, or write less"));
  EXPECT_TRUE(advice_for_relinked("background", "open", Phase::wait).ends_with("give each a free core"));
  EXPECT_TRUE(advice_for_relinked("background", "open", Phase::decompose).ends_with("free cores for them"));
}

TEST(Profile, StaysBoundedAndLosesNoTime) {
  Profile profile;
  constexpr int minutes = 7 * 24 * 60;
  for (int minute = 0; minute < minutes; ++minute) {
    profile.add(Phase::write, 60.0 * minute + 0.1, 60.0 * minute + 15.1);
  }
  EXPECT_LE(profile.intervals.size(), Profile::most_intervals);
  double all_s = 0;
  for (const PhaseSeconds& interval : profile.intervals) {
    EXPECT_LT(total(interval), 0.26 * profile.interval_s);
    all_s += interval[index_of(Phase::write)];
  }
  EXPECT_NEAR(all_s, 15.0 * minutes, 1e-3);
}

TEST(JobHistory, RatesAreOfTheLastSecondsAndOldJobsAreForgotten) {
  const proto::Instant start;
  JobHistory job_history(start);
  for (std::uint64_t second = 1; second <= 200; ++second) {
    job_history.sample(start + second * 1s, {.bytes_written = 1000 * std::max<std::uint64_t>(second, 190)});
    job_history.admitted(proto::JobId{second}, test::join_message("job", 0, 2).body.join());
    job_history.ended(proto::JobId{second}, 0);
  }
  const auto goodbye = [](std::uint64_t connected_us, std::uint64_t blocked_us,
                          std::uint64_t program_blocked_us) {
    wire::Goodbye message;
    message.mutable_of_job()->set_connected_us(connected_us);
    message.mutable_of_job()->set_blocked_us(blocked_us);
    message.mutable_of_program()->set_blocked_us(program_blocked_us);
    return message;
  };
  job_history.left(proto::JobId{1}, 0, goodbye(9, 9, 0));
  job_history.left(proto::JobId{200}, 1, goodbye(9'000'000, 3'000'000, 4'000'000));
  job_history.left(proto::JobId{200}, 0, goodbye(9'000'000, 2'000'000, 5'000'000));
  AggregatorStatus status{{.bytes_written = 200'000}};
  job_history.fill_in(status, start + 200s);
  EXPECT_DOUBLE_EQ(status.write_bytes_per_s, 1000);
  ASSERT_EQ(status.jobs.size(), JobHistory::most_ended_jobs);
  EXPECT_EQ(status.jobs.back().slowest.rank, 1U);
  EXPECT_DOUBLE_EQ(status.jobs.back().slowest.blocked_s, 3);
  EXPECT_EQ(status.jobs.back().program.rank, 0U);
  EXPECT_DOUBLE_EQ(status.jobs.back().program.blocked_s, 5);
}

}  // namespace
}  // namespace millrace::server
