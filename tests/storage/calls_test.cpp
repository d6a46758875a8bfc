// What reaches the operating system. When that fails, the result is a right file or an error on every
// aggregator, and what was there is spared.

#include <sys/mount.h>
#include <sys/resource.h>

#include <array>
#include <set>

#include "proto/base/errors.hpp"
#include "tests/storage/fault_shim.hpp"
#include "tests/storage/fixture.hpp"

namespace millrace::test {
namespace {

std::uint64_t total(std::uint64_t mine) {
  group().sum({&mine, 1});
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
  put(*file, v, {.start = {0, 0}, .count = {1, 1}, .stride = {1, 1}}, {1});
  file->close();
  const Calls calls = stop_watching();
  EXPECT_NEAR(total(calls.bytes_written), 2 * record_bytes,
              512);  // the rest is the record count and the journal
  EXPECT_NEAR(calls.bytes_written, 2.0 * record_bytes / group().size(), 1U << 20);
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
  std::vector<server::ValueRun> mine;
  for (std::uint32_t i = 0; i < variables; ++i) {
    ids.push_back(add_variable(*file, proto::concat("v", i), dimensions));
    targets.push_back({.variable = ids.back(), .record = 19, .shape = {10}});
    buffers.push_back(counting(static_cast<std::int32_t>(i), 10));
    if (i * group().size() / variables == group().rank()) {
      mine.push_back({.variable = ids.back(),
                      .record = 19,
                      .first = 0,
                      .count = 10,
                      .data = reinterpret_cast<std::byte*>(buffers.back().data())});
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

constexpr std::size_t width = 60;

Values first_record(Values values) {
  values.resize(width);
  return values;
}

class Faults : public StorageTest {
 protected:
  using Action = std::function<void(std::unique_ptr<CrashSafeFile>&)>;

  // As the server does: a file whose work failed is abandoned.
  std::optional<Error> attempt(const Action& work) {
    std::unique_ptr<CrashSafeFile> file;
    try {
      work(file);
      file->close();
      return std::nullopt;
    } catch (const Error& error) {
      if (file) {
        file->abandon();
      }
      return error;
    }
  }

  // Whether a call was made to fail, and whether the work failed.
  std::pair<bool, bool> attempt_with_fault(const Action& work, std::uint32_t victim, std::uint64_t call,
                                           bool lasting) {
    const Fault fault{.first = call, .last = lasting ? UINT64_MAX : call};
    watch_calls(directory.c_str(), group().rank() == victim ? fault : Fault());
    const auto error = attempt(work);
    const Calls calls = stop_watching();
    std::array<std::uint64_t, 2> counts{calls.failed != nullptr ? 1U : 0U, error ? 1U : 0U};
    group().sum(counts);
    EXPECT_TRUE(counts[1] == 0 || counts[1] == group().size());
    EXPECT_TRUE(!error || std::string(error->what()).find(path) != std::string::npos) << error->what();
    EXPECT_EQ(storage->open_files(), 0U);
    return {counts[0] > 0, counts[1] > 0};
  }

  // Fails call 1, 2, 3... of the first and of the last aggregator, once or from then on. Each run starts from
  // the file as it is now.
  void sweep(const Action& work, const std::function<void(bool failed)>& judge) {
    const std::string before = contents_of(path);
    std::set<std::string> judged{before};
    std::uint64_t failures = 0;
    for (const std::uint32_t victim : std::set{0U, group().size() - 1}) {
      for (const bool lasting : {false, true}) {
        for (std::uint64_t call = 1;; ++call) {
          SCOPED_TRACE(proto::concat("call ", call, lasting ? " onwards" : "", " of aggregator ", victim));
          on_first([&] { std::filesystem::remove(path); });
          save(path, before);
          const auto [injected, failed] = attempt_with_fault(work, victim, call, lasting);
          if (!failed || judged.insert(contents_of(path)).second) {
            judge(failed);
          }
          failures += failed ? 1 : 0;
          if (!injected) {
            EXPECT_FALSE(failed);
            break;
          }
        }
      }
    }
    EXPECT_GT(failures, 5U);
  }

  std::optional<Error> write_until_full(const std::filesystem::path& where, std::size_t record_elements) {
    return attempt([&](auto& file) {
      file = create(where);
      add_series(*file, record_elements);
      add_variable(*file, "idle", {DimensionId{0}});
      for (records = 0; records < 100; ++records) {
        write(*file, v, records,
              counting(static_cast<std::int32_t>(records * record_elements), record_elements));
      }
    });
  }

  void expect_kept_records(const std::filesystem::path& where, std::size_t record_elements) const {
    EXPECT_GT(records, 0U);
    EXPECT_TRUE(dumped(where, "v") == counting(0, records * record_elements));
    EXPECT_EQ(dumped(where, "idle"), Values(records, fill));
  }

  std::size_t records = 0;
};
INSTANTIATE_TEST_SUITE_P(Contract, Faults, both_libraries, format_name);

TEST_P(Faults, AFileSizeLimit) {
  rlimit limit{};
  ::getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit lowered{.rlim_cur = 512U << 10, .rlim_max = limit.rlim_max};
  ::setrlimit(RLIMIT_FSIZE, group().rank() == group().size() - 1 ? &lowered : &limit);
  const auto error = write_until_full(path, 5000);
  ::setrlimit(RLIMIT_FSIZE, &limit);
  EXPECT_TRUE(fails([&] { throw Error(error.value()); }, ErrorCode::storage, {path, "File too large"}));
  EXPECT_EQ(listing(), std::vector<std::string>{"out.nc.partial"});
  expect_kept_records(draft, 5000);
}

TEST_P(Faults, AFullFileSystem) {
  std::uint64_t mounted =
      is_first() && ::mount("none", directory.c_str(), "tmpfs", 0, "size=512k") == 0 ? 1 : 0;
  group().maximum({&mounted, 1});
  if (mounted == 0) {
    GTEST_SKIP() << "a small tmpfs cannot be mounted here";
  }
  const auto error = write_until_full(path, 5000);
  EXPECT_TRUE(fails([&] { throw Error(error.value()); }, ErrorCode::storage, {path, "No space left"}));
  EXPECT_NO_THROW(expect_kept_records(draft, 5000));
  on_first([&] { ::umount2(directory.c_str(), MNT_DETACH); });
}

TEST_P(Faults, AMoveThatDoesNotFitSparesTheSyncedRecords) {
  std::uint64_t mounted = GetParam() == Format::cdf5 && is_first() &&
                                  ::mount("none", directory.c_str(), "tmpfs", 0, "size=512k") == 0
                              ? 1
                              : 0;
  group().maximum({&mounted, 1});
  if (mounted == 0) {
    GTEST_SKIP() << "only classic files move, and this needs a small tmpfs";
  }
  const auto error = attempt([&](auto& file) {
    file = create(path, {.stripe_size = 4096, .stripe_count = 2});
    add_series(*file, 5000);
    for (std::int32_t record = 0; record < 16; ++record) {
      write(*file, v, record, counting(record * 5000, 5000));
    }
    file->sync();
    write(*file, add_variable(*file, "late", {DimensionId{0}, DimensionId{1}}), 0, Values(5000));
  });
  EXPECT_TRUE(fails([&] { throw Error(error.value()); }, ErrorCode::storage, {path, "No space left"}));
  EXPECT_NO_THROW(EXPECT_TRUE(dumped(draft, "v") == counting(0, 80000)));
  on_first([&] { ::umount2(directory.c_str(), MNT_DETACH); });
}

TEST_P(Faults, AFailedSyncIsFinal) {
  const auto file = create(path);
  write(*file, add_series(*file, 2), 0, {1, 2});
  file->sync();
  write(*file, v, 0, {3, 4});
  watch_calls(directory.c_str(), {.every_sync = true});
  EXPECT_TRUE(fails([&] { file->sync(); }, ErrorCode::storage, {path}));
  stop_watching();
  EXPECT_TRUE(fails([&] { file->close(); }, ErrorCode::storage, {path}));
  EXPECT_EQ(listing(), std::vector<std::string>{"out.nc.partial"});
}

TEST_P(Faults, VerifyingFindsAWriteThatWasDamagedWithoutAnError) {
  std::vector<proto::Encoding> encodings{{}};
  if (GetParam() == Format::netcdf4) {
    encodings.insert(encodings.end(), {{.compression = deflate(1)}, {.keep_bits = 9}});
  }
  for (const proto::Encoding& encoding : encodings) {
    for (const bool by_put : {false, true}) {
      restart({.stripe_size = 64, .verify = true});
      const auto file = create(path);
      const std::vector x{add_dimension(*file, "x", width)};
      file->define(
          proto::SetEncoding{.variable = add_variable(*file, "v", x, Type::float32), .encoding = encoding});
      const Values reals = counting(0x40490FDB, width);
      const auto store = [&] {
        by_put ? put(*file, v, {.start = {0}, .count = {width}, .stride = {1}}, reals)
               : write(*file, v, {}, reals);
      };
      EXPECT_NO_THROW(store());
      watch_calls(directory.c_str(), {.damaging = true});
      EXPECT_TRUE(fails(store, ErrorCode::storage, {path, "variable 'v'", "back"}));
      stop_watching();
      file->abandon();
    }
  }
}

using Sweep = Faults;
INSTANTIATE_TEST_SUITE_P(Contract, Sweep, both_libraries, format_name);

TEST_P(Sweep, Creating) {
  make_series(path, {1});
  sweep(
      [&](auto& file) {
        file = create(path);
        write(*file, add_series(*file, width), 0, counting(0, width));
        file->sync();
        write(*file, v, 2, counting(1000, width));
      },
      [&](bool) {
        EXPECT_EQ(dumped(path, "v"),
                  joined({counting(0, width), Values(width, fill), counting(1000, width)}));
      });
}

using Compressed = Faults;
INSTANTIATE_TEST_SUITE_P(ContractSweep, Compressed, testing::Values(Format::netcdf4), format_name);

TEST_P(Compressed, Creating) {
  make_series(path, {1});
  sweep(
      [&](auto& file) {
        file = create(path);
        file->define(proto::SetEncoding{add_series(*file, width), {{1, width / 3}, deflate(1)}});
        write(*file, v, 0, counting(0, width));
        file->sync();
        put(*file, v, {{1, 0}, {1, 2}, {1, 1}}, {7, 8});
      },
      [&](bool) {
        EXPECT_EQ(dumped(path, "v"), joined({counting(0, width), {7, 8}, Values(width - 2, fill)}));
      });
}

TEST_P(Sweep, AppendingARecord) {
  make_series(path, counting(0, width));
  sweep(
      [&](auto& file) {
        file = open(path, Mode::append);
        write(*file, v, 1, counting(width, width));
      },
      [&](bool failed) {
        if (failed && GetParam() == Format::netcdf4) {
          // HDF5 changes its metadata in place, and may have counted a record that it failed to index.
          EXPECT_EQ(first_record(dumped(path, "v")), counting(0, width));
          return;
        }
        const Values found = dumped(path, "v");
        const bool as_before =
            found == counting(0, width) || found == joined({counting(0, width), Values(width, fill)});
        EXPECT_TRUE(found == counting(0, 2 * width) || (failed && as_before))
            << testing::PrintToString(found);
      });
}

TEST_P(Sweep, AppendingAVariable) {
  make_series(path, counting(0, width));
  sweep(
      [&](auto& file) {
        file = open(path, Mode::append);
        write(*file, add_variable(*file, "map", {DimensionId{1}}), {}, counting(500, width));
      },
      [&](bool failed) {
        if (failed && GetParam() == Format::netcdf4) {
          return;  // HDF5 cannot add to a group atomically: all that we promise is the error
        }
        EXPECT_EQ(dumped(path, "v"), counting(0, width));
        EXPECT_TRUE(failed || dumped(path, "map") == counting(500, width));
      });
}

TEST_P(Sweep, Reading) {
  make_series(path, counting(0, width));
  Values found;
  sweep(
      [&](auto& file) {
        file = open(path, Mode::read);
        found = read(*file, v, 0);
      },
      [&](bool failed) { EXPECT_TRUE(!failed && found == counting(0, width)); });
}

}  // namespace
}  // namespace millrace::test
