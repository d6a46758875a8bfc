// Reading and appending: our own files, other libraries' files, and what is no file of either.
#include <algorithm>
#include <array>

#include "tests/integration/harness/judge.hpp"

namespace millrace::test {
namespace {

constexpr std::int64_t cells = 600;

class Reopening : public ByFormat {
 protected:
  void write_ours(int records) {
    run_job(shared_server(3), {.ranks = 4},
            [&](Connection& io) { History(io, path, options, cells).write_records(0, records); });
  }

  void write_with_netcdf_c(std::size_t records) {
    const Netcdf file(path, options.format);
    std::array<int, 2> dimensions{};
    int id = 0;
    nc(nc_def_dim(file.id(), "time", NC_UNLIMITED, &dimensions[0]));
    nc(nc_def_dim(file.id(), "cell", cells, &dimensions[1]));
    nc(nc_def_var(file.id(), "T", NC_FLOAT, 2, dimensions.data(), &id));
    nc(nc_put_att_text(file.id(), id, "units", 1, "K"));
    nc(nc_enddef(file.id()));
    const std::array<std::size_t, 2> start{};
    const std::array<std::size_t, 2> count{records, cells};
    nc(nc_put_vara_double(file.id(), id, start.data(), count.data(), all_values(cells, count[0]).data()));
  }

  // Where the first values of T lie, found by their bytes.
  std::size_t offset_of_data(const Path& file) const {
    const std::string big_endian("\x3f\x80\0\0\x40\0\0\0\x40\x40\0\0", 12);
    const std::string little_endian("\0\0\x80\x3f\0\0\0\x40\0\0\x40\x40", 12);
    const std::size_t offset =
        contents(file).find(options.format == Format::netcdf4 ? little_endian : big_endian);
    EXPECT_NE(offset, std::string::npos);
    return offset;
  }

  std::vector<Failure> try_to_read() {
    return attempt(shared_server(2), {.ranks = 2},
                   [&](Connection& io) { History(io, io.open(path)).read(2); });
  }
};
FOR_FORMATS(Reopening, every_format);

TEST_P(Reopening, LateAttributesMoveNoData) {
  run_job(shared_server(2), {.ranks = 1}, [&](Connection& io) {
    History history(io, path, options, cells);
    history.write(0);
    history.file.sync();
    const std::size_t offset = offset_of_data(partial);
    for (int record = 1; record <= 5; ++record) {
      history.file.set_attribute("note" + std::to_string(record), std::string(1024, 'n'));
      history.write(record);
      history.file.sync();
      EXPECT_EQ(offset_of_data(partial), offset);
    }
  });
  EXPECT_TRUE(holds_history(path, cells, 6));
  EXPECT_EQ(Netcdf(path).attribute_names("").size(), 5U);
}

TEST_P(Reopening, OutgrowingTheHeaderKeepsAllData) {
  options.header_reserve = 256;
  options.stripe_size = 512;
  const std::string essay(100000, 'e');
  run_job(shared_server(3), {.ranks = 2}, [&](Connection& io) {
    History history(io, path, options, cells);
    history.write_records(0, 3);
    history.file.set_attribute("essay", essay);
    auto late = history.file.add_variable<double>("late", history.variable.dimensions(), {.fill_value = -1});
    late.write(history.decomposition, values_at(history.indices, 3, 1), 3);
    history.write(3);
  });
  Numbers late = all_values(cells, 4, 1);
  std::fill_n(late.begin(), 3 * cells, -1);
  EXPECT_TRUE(holds_history(path, cells, 4));
  EXPECT_TRUE(same(Netcdf(path).numbers("late"), late));
  EXPECT_EQ(Netcdf(path).attribute("", "essay").text(), essay);
}

TEST_P(Reopening, AnotherStripeSizeMovesNothing) {
  options.stripe_size = 4096;
  write_ours(2);
  const std::size_t offset = offset_of_data(path);
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    io.open(path, {.mode = Mode::append, .stripe_size = mebibyte}).set_attribute("history", "reopened");
  });
  EXPECT_EQ(offset_of_data(path), offset);
  EXPECT_TRUE(holds_history(path, cells, 2));
  EXPECT_EQ(Netcdf(path).attribute("", "history").text(), "reopened");
}

TEST_P(Reopening, NetcdfCAddsAVariableToOursAndWeGoOn) {
  write_ours(2);
  {
    const Netcdf file(path, NC_WRITE);
    int cell = 0;
    int id = 0;
    nc(nc_inq_dimid(file.id(), "cell", &cell));
    nc(nc_redef(file.id()));
    nc(nc_def_var(file.id(), "theirs", NC_INT, 1, &cell, &id));
    nc(nc_enddef(file.id()));
    nc(nc_put_var_double(file.id(), id, all_values(cells, 1, 5).data()));
  }
  run_job(shared_server(2), {.ranks = 3}, [&](Connection& io) {
    History history(io, io.open(path, {.mode = Mode::append}));
    EXPECT_TRUE(same(history.file.variable("theirs").get_all<double>(), all_values(cells, 1, 5)));
    history.write(2);
  });
  EXPECT_TRUE(holds_history(path, cells, 3));
  EXPECT_TRUE(same(Netcdf(path).numbers("theirs"), all_values(cells, 1, 5)));
}

TEST_P(Reopening, WeAppendToAFileFromNetcdfC) {
  write_with_netcdf_c(2);
  run_job(shared_server(3), {.ranks = 2}, [&](Connection& io) {
    History history(io, io.open(path, {.mode = Mode::append}));
    EXPECT_EQ(history.file.format(), options.format);
    EXPECT_EQ(history.variable.shape(), Extents(2, cells));
    EXPECT_EQ(history.variable.attribute("units").text(), "K");
    EXPECT_TRUE(history.file.dimension("time").is_unlimited());
    history.write_records(2, 4);
    auto ours = history.file.add_variable<int>("ours", {history.file.dimension("cell")});
    ours.write(history.decomposition, values_at(history.indices, 0, 7));
    EXPECT_TRUE(same(history.read(1), values_at(history.indices, 1)));
  });
  EXPECT_TRUE(holds_history(path, cells, 4));
  EXPECT_TRUE(same(Netcdf(path).numbers("ours"), all_values(cells, 1, 7)));
  EXPECT_EQ(scratch.names(), std::vector<std::string>{"out.nc"});
}

TEST_P(Reopening, AnyRanksReadWithAnyMap) {
  write_ours(3);
  for (const Rearranger rearranger : both_rearrangers) {
    run_job(shared_server(2), {.ranks = 4}, [&](Connection& io) {
      const std::vector<Indices> maps{
          block(cells, 0, 1), {}, {599, -1, 0, 599, 300}, round_robin(cells, 1, 7)};
      const Indices& mine = maps[io.rank()];
      const auto decomposition = io.decomposition({cells}, mine, {rearranger});
      const auto file = io.open(path);
      for (const int record : {2, 0, 1}) {
        Numbers values(mine.size(), -1);
        file.variable("T").read(decomposition, values, record);
        EXPECT_TRUE(same(values, values_at(mine, record)));
      }
    });
  }
}

TEST_P(Reopening, BadRequestsNameTheirCauseAndHarmNothing) {
  write_ours(2);
  const std::string before = contents(path);
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    EXPECT_TRUE(
        throws([&] { io.open(scratch / "absent.nc"); }, ErrorCode::not_found, {"absent.nc", "No such file"}));
    History history(io, io.open(path));
    EXPECT_TRUE(throws([&] { history.read(2); }, ErrorCode::bounds, {"out.nc", "'T'", "record 2"}));
    EXPECT_TRUE(throws([&] { history.file.variable("S"); }, ErrorCode::not_found, {"out.nc", "'S'"}));
    EXPECT_TRUE(throws([&] { history.write(0); }, ErrorCode::denied, {"out.nc"}));
    EXPECT_TRUE(throws([&] { history.file.set_attribute("a", 1); }, ErrorCode::denied, {"out.nc"}));

    const auto other = io.decomposition({cells + 2}, block(cells + 2, io));
    Numbers room(other.local_size());
    EXPECT_TRUE(
        throws([&] { history.variable.read(other, room, 0); }, ErrorCode::invalid, {"out.nc", "600", "602"}));
    EXPECT_TRUE(same(history.read(1), values_at(history.indices, 1)));
  });
  EXPECT_TRUE(contents(path) == before);
}

TEST_P(Reopening, ATruncatedFileIsRefused) {
  write_with_netcdf_c(3);
  for (const std::uintmax_t size : {file_size(path) - 1000, std::uintmax_t{30}, std::uintmax_t{0}}) {
    resize_file(path, size);
    EXPECT_TRUE(all_fail(try_to_read(), ErrorCode::bad_file, {path})) << size;
  }
}

TEST_P(Reopening, AReaderThatHoldsTheFileMeansSuccessOrAClearError) {
  write_ours(1);
  std::vector<Failure> failures;
  {
    const Netcdf reader(path);
    failures = attempt(shared_server(2), {.ranks = 2},
                       [&](Connection& io) { History(io, io.open(path, {.mode = Mode::append})).write(1); });
  }
  if (failures[0] || failures[1]) {
    EXPECT_TRUE(all_fail(failures, ErrorCode::denied, {path}));
  }
  EXPECT_TRUE(holds_history(path, cells, failures[0] ? 1 : 2));
}

TEST_P(Reopening, AReaderNeverGetsTheValuesOfTheFileThatReplacedItsOwn) {
  for (const bool publish_at_sync : {false, true}) {
    write_ours(1);
    run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
      const History old(io, io.open(path));
      History next(io, path, {.format = options.format, .publish_at_sync = publish_at_sync}, cells);
      next.variable.write(next.decomposition, Numbers(next.indices.size(), -7), 0);
      next.file.sync();
      next.file.close();
      const Failure failure = failure_of([&] { EXPECT_TRUE(same(old.read(0), values_at(old.indices))); });
      if (failure) {
        EXPECT_TRUE(publish_at_sync) << failure->what();
        EXPECT_TRUE(is_error(failure, ErrorCode::storage, {path, "replaced"}));
      }
    });
  }
}

class Foreign : public InScratch {
 protected:
  void make_with_h5py(const std::string& script) {
    const auto made =
        run({"/usr/bin/python3", "-c",
             "import h5py, numpy as np\nf = h5py.File('out.nc', 'w')\n" + script + "\nf.close()"},
            scratch.path());
    ASSERT_EQ(made.status, 0) << made.output;
  }
};

TEST_F(Foreign, TextAndDirectoriesAreNotNetcdf) {
  write_file(path, "netcdf out {\r\ndimensions:\r\n}\r\n");
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    EXPECT_TRUE(throws([&] { io.open(path); }, ErrorCode::bad_file, {path}));
    EXPECT_TRUE(throws([&] { io.open(path, {.mode = Mode::append}); }, ErrorCode::bad_file, {path}));
    const Failure failure = failure_of([&] { io.open(scratch.path()); });
    EXPECT_TRUE(says(failure ? failure->what() : "", {scratch.path(), "directory"}));
  });
}

TEST_F(Foreign, PlainHdf5DatasetsGetAnonymousDimensions) {
  ASSERT_NO_FATAL_FAILURE(make_with_h5py(R"(
values = np.arange(1, 601).reshape(20, 30)
f['big_endian'] = values.astype('>f8')
f.create_dataset('deep/packed', data=values.astype('i2'), chunks=(7, 11), compression='gzip', shuffle=True)
f['pairs'] = np.zeros(3, dtype=[('a', 'i4'), ('b', 'f8')])
f['names'] = ['one', 'two']
f.attrs['title'] = 'from h5py')"));
  run_job(shared_server(3), {.ranks = 2}, [&](Connection& io) {
    const auto file = io.open(path);
    const auto decomposition = io.decomposition({20, 30}, round_robin(cells, io));
    for (const char* name : {"big_endian", "deep/packed"}) {
      Numbers values(decomposition.local_size());
      file.variable(name).read(decomposition, values);
      EXPECT_TRUE(same(values, values_at(round_robin(cells, io)))) << name;
      EXPECT_TRUE(says(file.variable(name).dimensions()[0].name(), {"phony_dim_"}));
    }
    EXPECT_EQ(file.attribute("title").text(), "from h5py");
    EXPECT_EQ(file.variable("names").get_strings_all(), (std::vector<std::string>{"one", "two"}));
    EXPECT_EQ(file.variable("pairs").unsupported(), "compound");
    EXPECT_TRUE(
        throws([&] { file.variable("pairs").get<int>(); }, ErrorCode::unsupported, {"'pairs'", "compound"}));
  });
}

}  // namespace
}  // namespace millrace::test
