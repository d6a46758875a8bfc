// What reaches the operating system.

#include "proto/errors.hpp"
#include "tests/storage/fault_shim.hpp"
#include "tests/storage/fixture.hpp"

namespace millrace::test {
namespace {

std::uint64_t total(std::uint64_t mine) {
  team().sum({&mine, 1});
  return mine;
}

using Flushing = StorageTest;
INSTANTIATE_TEST_SUITE_P(Contract, Flushing, both_libraries, format_name);

TEST_P(Flushing, ReachesTheFileOnEveryAggregatorAndTheDirectory) {
  const auto file = create(path);
  const auto v = add_series(*file, 300);
  for (const bool closing : {false, true}) {
    write(*file, v, 0, counting(0, 300));
    watch_calls(directory.c_str());
    closing ? file->close() : file->sync();
    const Calls calls = stop_watching();
    EXPECT_GE(calls.file_syncs, 1U);
    EXPECT_EQ(total(calls.directory_syncs), 1U);
  }
}

using Writes = StorageTest;
INSTANTIATE_TEST_SUITE_P(Contract, Writes, testing::Values(Format::cdf5), format_name);

TEST_P(Writes, FillIsWrittenOnceByAllWithinTheScratch) {
  constexpr std::uint64_t record_bytes = 3U << 20;
  constexpr std::uint64_t scratch = 256U << 10;
  restart({}, scratch);
  const auto file = create(path);
  const auto v = add_series(*file, record_bytes / 4);
  write(*file, v, 2, Values(record_bytes / 4, 1));
  watch_calls(directory.c_str());
  file->sync();
  put(*file, v, {{0, 0}, {1, 1}, {1, 1}}, {1});
  file->close();
  const Calls calls = stop_watching();
  EXPECT_NEAR(total(calls.bytes_written), 2 * record_bytes, 100);
  EXPECT_NEAR(calls.bytes_written, 2.0 * record_bytes / team().size(), 1U << 20);
  EXPECT_LE(calls.largest_write, scratch);
}

TEST_P(Writes, SmallNeighboursBecomeFewLargeOnes) {
  constexpr std::uint32_t variables = 3000;
  restart({});
  const auto file = create(path);
  const std::vector dimensions{add_dimension(*file, "time", 0), add_dimension(*file, "x", 10)};
  std::vector<VariableId> ids;
  std::vector<server::Target> targets;
  std::vector<Values> buffers;
  std::vector<server::Extent> mine;
  for (std::uint32_t i = 0; i < variables; ++i) {
    ids.push_back(add_variable(*file, proto::concat("v", i), dimensions));
    targets.push_back({ids.back(), 19, {10}});
    buffers.push_back(counting(static_cast<std::int32_t>(i), 10));
    if (i * team().size() / variables == team().rank()) {
      mine.push_back({ids.back(), 19, 0, 10, reinterpret_cast<std::byte*>(buffers.back().data())});
    }
  }
  file->prepare_write(targets);
  watch_calls(directory.c_str());
  file->write(ids, mine);
  EXPECT_EQ(stop_watching().writes, 1U);

  std::ranges::for_each(targets, [&](const server::Target& target) { file->complete(target); });
  watch_calls(directory.c_str());
  file->close();
  EXPECT_LT(total(stop_watching().writes), 30U);  // for 57,000 records of fill
  EXPECT_EQ(dumped(path, "v2999"), joined({Values(190, fill), counting(2999, 10)}));
}

}  // namespace
}  // namespace millrace::test
