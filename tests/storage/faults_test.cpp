// A failing file system gives a right file or an error on every aggregator, and spares what was there.

#include <sys/mount.h>
#include <sys/resource.h>

#include <array>
#include <set>

#include "proto/errors.hpp"
#include "tests/storage/fault_shim.hpp"
#include "tests/storage/fixture.hpp"

namespace millrace::test {
namespace {

constexpr VariableId v{0};
constexpr std::size_t width = 60;

Values first_record(Values values) {
  values.resize(width);
  return values;
}

class Faults : public StorageTest {
 protected:
  using Work = std::function<void(std::unique_ptr<StoredFile>&)>;

  // As the server does: a file whose work failed is abandoned.
  std::optional<Error> attempt(const Work& work) {
    std::unique_ptr<StoredFile> file;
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

  // Failing on one rank of several, these leave the library itself in a collective, which only the server's
  // watchdog can end: PnetCDF when it reads the header, and parallel HDF5 when it flushes.
  static std::string_view calls_that_hang(std::uint32_t victim) {
    if (team().size() == 1) {
      return "";
    }
    if (GetParam() == Format::netcdf4) {
      return victim == 0 ? "pread64 pwrite64 ftruncate fsync" : "fsync";
    }
    return victim == 0 ? "pread64" : "";
  }

  // Whether a call was made to fail, and whether the work failed.
  std::pair<bool, bool> attempt_with_fault(const Work& work, std::uint32_t victim, std::uint64_t call,
                                           bool lasting) {
    const Fault fault{call, lasting ? UINT64_MAX : call, calls_that_hang(victim)};
    watch_calls(directory.c_str(), team().rank() == victim ? fault : Fault());
    const auto error = attempt(work);
    const Calls calls = stop_watching();
    std::array<std::uint64_t, 2> counts{calls.failed != nullptr ? 1U : 0U, error ? 1U : 0U};
    team().sum(counts);
    EXPECT_TRUE(counts[1] == 0 || counts[1] == team().size());
    EXPECT_TRUE(!error || std::string(error->what()).find(path) != std::string::npos) << error->what();
    EXPECT_EQ(storage->open_files(), 0U);
    return {counts[0] > 0, counts[1] > 0};
  }

  // Fails call 1, 2, 3... of the first and of the last aggregator, once or from then on. Each run starts from
  // the file as it is now.
  void sweep(const Work& work, const std::function<void(bool failed)>& judge) {
    const std::string before = contents_of(path);
    std::set<std::string> judged{before};
    std::uint64_t failures = 0;
    for (const std::uint32_t victim : std::set{0U, team().size() - 1}) {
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
  const rlimit lowered{2U << 20, limit.rlim_max};
  ::setrlimit(RLIMIT_FSIZE, team().rank() == team().size() - 1 ? &lowered : &limit);
  const auto error = write_until_full(path, 20000);
  ::setrlimit(RLIMIT_FSIZE, &limit);
  EXPECT_TRUE(fails([&] { throw Error(error.value()); }, ErrorCode::storage, {path, "File too large"}));
  EXPECT_EQ(listing(), std::vector<std::string>{"out.nc.partial"});
  expect_kept_records(draft, 20000);
}

TEST_P(Faults, AFullFileSystem) {
  std::uint64_t mounted =
      is_first() && ::mount("none", directory.c_str(), "tmpfs", 0, "size=2m") == 0 ? 1 : 0;
  team().maximum({&mounted, 1});
  if (mounted == 0) {
    GTEST_SKIP() << "a small tmpfs cannot be mounted here";
  }
  const auto error = write_until_full(path, 20000);
  EXPECT_TRUE(fails([&] { throw Error(error.value()); }, ErrorCode::storage, {path, "No space left"}));
  EXPECT_NO_THROW(expect_kept_records(draft, 20000));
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
