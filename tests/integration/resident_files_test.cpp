// Classic files in the page cache, which the ranks read themselves.
#include <unistd.h>

#include <algorithm>
#include <barrier>
#include <latch>
#include <numeric>
#include <random>

#include "tests/integration/harness/judge.hpp"

namespace millrace::test::resident {
namespace {

constexpr std::int64_t rows = 150;
constexpr std::int64_t row_length = 501;  // so that a record of bytes or shorts is padded
constexpr std::int64_t cells = rows * row_length;
constexpr int frames = 3;
const OpenOptions ahead{.read_ahead = true};
const std::vector<std::pair<std::string, nc_type>> typed{
    {"byte", NC_BYTE}, {"short", NC_SHORT}, {"float", NC_FLOAT}, {"double", NC_DOUBLE}};

// Those of this process.
std::ptrdiff_t descriptors_of(const Path& path) {
  return std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/fd"), [&](const auto& link) {
    std::error_code closed;
    return std::filesystem::equivalent(link, path, closed);
  });
}

// The file has a variable of each width, then float frames(frame, y, x) and area(y, x), which have no
// records.
class Resident : public InScratch {
 protected:
  void SetUp() override { make(path, Format::cdf5); }

  static void make(const Path& target, Format format, int seed = 1) {
    const Netcdf file(target, format);
    std::array<int, 4> dimensions{};
    auto& [frame, time, y, x] = dimensions;
    nc(nc_def_dim(file.id(), "frame", frames, &frame));
    nc(nc_def_dim(file.id(), "time", NC_UNLIMITED, &time));
    nc(nc_def_dim(file.id(), "y", rows, &y));
    nc(nc_def_dim(file.id(), "x", row_length, &x));
    for (const auto& [name, type] : typed) {
      nc(nc_def_var(file.id(), name.c_str(), type, 3, &time, nullptr));
    }
    nc(nc_def_var(file.id(), "frames", NC_FLOAT, 3, std::array{frame, y, x}.data(), nullptr));
    nc(nc_def_var(file.id(), "area", NC_FLOAT, 2, &y, nullptr));
    nc(nc_enddef(file.id()));
    std::mt19937 random(seed);
    Numbers values(frames * cells);
    const std::array<std::size_t, 3> start{};
    const std::array<std::size_t, 3> count{frames, rows, row_length};
    for (int id = 0; id < std::ssize(typed) + 2; ++id) {
      std::ranges::generate(
          values, [&] { return std::uniform_int_distribution(-127, id == 0 ? 127 : 30000)(random); });
      nc(nc_put_vara_double(file.id(), id, start.data(), &count.at(id > std::ssize(typed) ? 1 : 0),
                            values.data()));
    }
  }

  // What netCDF-C reads at the indices, with 0 for a skipped one.
  static Numbers picked(const Numbers& all, const Indices& indices, int record) {
    Numbers values;
    for (const std::int64_t index : indices) {
      values.push_back(index < 0 ? 0 : all.at(record * cells + index));
    }
    return values;
  }

  // Runs `body` on one rank after another, so it cannot wait for the job.
  struct Turns {
    void take(const Connection& io, const std::function<void()>& body) {
      if (io.rank() == 1) {
        first_is_through.wait();
      }
      body();
      if (io.rank() == 0) {
        first_is_through.count_down();
      }
    }

    std::latch first_is_through{1};
  };

  // A rank's blocks of the floats.
  struct Reader {
    Reader(Connection& io, const Path& path)
        : indices(block(cells, io)),
          map(io.decomposition({rows, row_length}, indices)),
          file(io.open(path, ahead)) {}

    Numbers read(int record, const std::string& name = "float") const {
      Numbers values(indices.size());
      file.variable(name).read(map, values, record);
      return values;
    }

    Indices indices;
    Decomposition map;
    File file;
  };
};

Indices tile_with_halo(const Connection& io) {
  Indices indices;
  for (const std::int64_t y : block(rows, io.rank() / 2, 2)) {
    indices.push_back(-1);
    for (const std::int64_t x : block(row_length, io.rank() % 2, 2)) {
      indices.push_back(y * row_length + x);
    }
  }
  return indices;
}

std::vector<Indices> maps_of(const Connection& io) {
  Indices shuffled(cells);
  std::iota(shuffled.begin(), shuffled.end(), 0);
  std::ranges::shuffle(shuffled, std::mt19937(1));
  Indices scattered;
  for (const std::int64_t place : block(cells, io)) {
    scattered.push_back(shuffled[place]);
  }
  Indices tile = tile_with_halo(io);
  std::erase(tile, -1);
  Indices twice = block(cells, io);
  twice.push_back(twice[7]);
  return {block(cells, io),
          round_robin(cells, io),
          tile,
          tile_with_halo(io),
          scattered,
          twice,
          io.rank() == 2 ? Indices{0, 5000, cells - 1} : Indices()};
}

template <class Element>
Numbers read_as(const Variable& variable, const Decomposition& map, int record) {
  std::vector<Element> values(map.local_size());
  variable.read(map, values, record);
  return {values.begin(), values.end()};
}

TEST_F(Resident, EveryMapAndWidthGivesWhatNetcdfReads) {
  for (const Format format : {Format::cdf1, Format::cdf5}) {
    make(path, format);
    const Netcdf judge(path);
    std::map<std::string, Numbers> stored;
    for (const std::string& name : judge.variables()) {
      stored[name] = judge.numbers(name);
    }
    run_job(shared_server(3), {.ranks = 4, .options = {.staging = mebibyte}}, [&](Connection& io) {
      File file = io.open(path, ahead);
      for (const Indices& indices : maps_of(io)) {
        const Decomposition map = io.decomposition({rows, row_length}, indices);
        for (const int record : {2, 0}) {
          const auto expect = [&](const std::string& name, auto read) {
            EXPECT_TRUE(
                same(read(file.variable(name), map, record), picked(stored.at(name), indices, record)))
                << name;
          };
          expect("byte", read_as<std::int8_t>);
          expect("short", read_as<std::int16_t>);
          expect("short", read_as<double>);
          expect("float", read_as<float>);
          expect("double", read_as<double>);
          expect("double", read_as<float>);
        }
        std::vector<float> values(indices.size());
        file.variable("area").read(map, values);
        EXPECT_TRUE(same({values.begin(), values.end()}, picked(stored.at("area"), indices, 0)));
        file.variable("frames").read(map, values, Slab{.start = {1, 0, 0}});
        EXPECT_TRUE(same({values.begin(), values.end()}, picked(stored.at("frames"), indices, 1)));
      }
    });
  }
}

TEST_F(Resident, AReadThatWasNotForeseenWaitsForNoOtherRankAndIsCounted) {
  const Numbers stored = Netcdf(path).numbers("float");
  const std::uint64_t before = shared_server(2).total("bytes_read");
  Turns turns;
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    const Reader reader(io, path);
    turns.take(io, [&] {
      for (const int record : {1, 0, 2, 0}) {
        EXPECT_TRUE(same(reader.read(record), picked(stored, reader.indices, record)));
      }
    });
    EXPECT_TRUE(throws([&] { reader.read(frames); }, ErrorCode::bounds, {"'float'"}));
  });
  EXPECT_EQ(shared_server(2).total("bytes_read") - before, 4 * cells * sizeof(float));
}

TEST_F(Resident, RanksThatDisagreeAreTold) {
  const auto failures = attempt(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    Reader reader(io, path);
    reader.read(io.rank());
    reader.file.close();
  });
  EXPECT_TRUE(all_fail(failures, ErrorCode::disagreement, {"rank 1", "read of float, record"}));
}

TEST_F(Resident, TheReadAfterTheJobsFirstWriteIsForeseen) {
  const Numbers stored = Netcdf(path).numbers("float");
  Turns turns;
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    const Reader reader(io, path);
    reader.read(0);
    reader.read(1);
    History history(io, scratch / "new.nc", {}, 10);
    history.write(0);
    turns.take(io, [&] { EXPECT_TRUE(same(reader.read(2), picked(stored, reader.indices, 2))); });
  });
}

// Rank 0 passes a vote on the way.
TEST_F(Resident, AVoteWaitsForNoOtherRank) {
  const Numbers stored = Netcdf(path).numbers("double");
  Turns turns;
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    const Reader reader(io, path);
    turns.take(io, [&] {
      for (int read = 0; read < 150; ++read) {
        ASSERT_TRUE(same(reader.read(1, "double"), picked(stored, reader.indices, 1)));
      }
    });
  });
}

// Only the second rank's cells are cut off.
TEST_F(Resident, AFileThatWasCutOffFailsEveryRankAtThatRead) {
  const Numbers stored = Netcdf(path).numbers("double");
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 8);
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    Reader reader(io, path);
    EXPECT_TRUE(throws([&] { reader.read(2, "double"); }, ErrorCode::bad_file, {"out.nc"}));
    EXPECT_TRUE(same(reader.read(1, "double"), picked(stored, reader.indices, 1)));
    reader.file.close();
  });
}

TEST_F(Resident, AFailureOfOneRanksReadReachesEveryRank) {
  Turns turns;
  const auto failures = attempt(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    Reader reader(io, path);
    turns.take(io, [&] {
      if (io.rank() == 1) {
        std::filesystem::resize_file(path, std::filesystem::file_size(path) - 8);
      }
      reader.read(2, "double");
    });
    reader.file.close();
  });
  EXPECT_TRUE(all_fail(failures, ErrorCode::bad_file, {"rank 1", "'double'", "out.nc"}));
}

TEST_F(Resident, AFileThatHasLostItsNameIsLeftToTheServerAtACheck) {
  const Numbers stored = Netcdf(path).numbers("float");
  std::barrier renaming(2, [&]() noexcept { std::filesystem::rename(path, scratch / "moved.nc"); });
  const auto failures = attempt(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    Reader reader(io, path);
    renaming.arrive_and_wait();
    reader.file.check();
    EXPECT_TRUE(same(reader.read(1), picked(stored, reader.indices, 1)));
    reader.read(io.rank());
    ADD_FAILURE() << "the read did not go to the server, which would have compared the ranks";
  });
  EXPECT_TRUE(all_fail(failures, ErrorCode::disagreement));
}

TEST_F(Resident, AFileThatTakesItsNameIsNotReadBeforeACheck) {
  const Numbers first = Netcdf(path).numbers("float");
  make(scratch / "other.nc", Format::cdf5, 2);
  const Numbers second = Netcdf(scratch / "other.nc").numbers("float");
  std::barrier replacing(2, [&]() noexcept { std::filesystem::rename(scratch / "other.nc", path); });
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    Reader reader(io, path);
    replacing.arrive_and_wait();
    EXPECT_TRUE(same(reader.read(1), picked(first, reader.indices, 1)));
    reader.file.check();
    EXPECT_TRUE(same(reader.read(1), picked(second, reader.indices, 1)));
  });
}

TEST_F(Resident, AFileThatTheJobOpensForWritingIsLeftToTheServer) {
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    const Reader reader(io, path);
    reader.read(0);
    File writer = io.open(path, {.mode = Mode::append});
    writer.variable("float").put_all(7, {.start = {1, 0, 0}, .count = {1, 1, 1}});
    writer.sync();
    EXPECT_EQ(descriptors_of(path), 0);
    EXPECT_EQ(reader.read(1).front() == 7, io.rank() == 0);
  });
}

// The reads are enough for the ranks to agree on leaving the file to the server.
TEST_F(Resident, AnotherJobsWritesAreSeen) {
  for (const int ranks : {1, 2}) {
    std::barrier writing(ranks, [&]() noexcept {
      run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
        const Indices indices = block(cells, io);
        File writer = io.open(path, {.mode = Mode::append});
        writer.variable("double").write(io.decomposition({rows, row_length}, indices),
                                        values_at(indices, ranks), 1);
      });
    });
    run_job(shared_server(2), {.ranks = ranks}, [&](Connection& io) {
      const Reader reader(io, path);
      reader.read(1, "double");
      writing.arrive_and_wait();
      for (int again = 0; again < 360; ++again) {
        ASSERT_TRUE(same(reader.read(1, "double"), values_at(reader.indices, ranks)));
      }
    });
  }
}

TEST_F(Resident, ManyFilesTakeFewDescriptorsAndAWriteGivesThemBack) {
  const Numbers stored = Netcdf(path).numbers("float");
  run_job(shared_server(1), {}, [&](Connection& io) {
    History history(io, scratch / "new.nc", {}, 10);
    std::vector<Reader> readers;
    for (int file = 0; file < 40; ++file) {
      const Reader& reader = readers.emplace_back(io, path);
      EXPECT_TRUE(same(reader.read(1), picked(stored, reader.indices, 1)));
    }
    EXPECT_EQ(descriptors_of(path), 16);
    readers.front().file.close();
    EXPECT_EQ(descriptors_of(path), 15);
    history.write(0);
    EXPECT_EQ(descriptors_of(path), 0);
    EXPECT_TRUE(same(readers[1].read(2), picked(stored, readers[1].indices, 2)));
  });
}

// A hole is in no page cache, whatever the file system.
TEST_F(Resident, AFileThatIsNotInMemoryIsLeftToTheServer) {
  const auto descriptors_of_a_reader = [&] {
    std::ptrdiff_t taken = 0;
    run_job(shared_server(1), {}, [&](Connection& io) {
      const Reader reader(io, path);
      taken = descriptors_of(path);
    });
    return taken;
  };
  EXPECT_EQ(descriptors_of_a_reader(), 1);
  std::filesystem::resize_file(path, 256 * mebibyte);
  EXPECT_EQ(descriptors_of_a_reader(), 0);
}

}  // namespace
}  // namespace millrace::test::resident
