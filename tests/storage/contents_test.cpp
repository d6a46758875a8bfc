// What is written is what netCDF-C reads, and the rest is fill: in new files, and in those that are opened
// again.

#include <random>

#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"
#include "tests/storage/fixture.hpp"

namespace millrace::test {
namespace {

using Stores = StorageTest;
INSTANTIATE_TEST_SUITE_P(Contract, Stores, all_formats, format_name);

TEST_P(Stores, FixedRecordAndScalarVariables) {
  const auto file = create(path);
  const auto time = add_dimension(*file, "time", 0);
  const auto y = add_dimension(*file, "y", 7);
  const auto x = add_dimension(*file, "x", 31);
  const auto series = add_variable(*file, "series", {time, y, x});
  write(*file, add_variable(*file, "map", {y, x}), {}, counting(0, 217));
  write(*file, series, 0, counting(1000, 217));
  write(*file, series, 1, counting(1217, 217));
  put(*file, add_variable(*file, "scalar", {}), {}, {42});
  file->close();

  const std::map<Format, std::string> kinds{{Format::cdf1, "classic\n"},
                                            {Format::cdf2, "64-bit offset\n"},
                                            {Format::cdf5, "cdf5\n"},
                                            {Format::netcdf4, "netCDF-4\n"}};
  EXPECT_EQ(run({"ncdump", "-k", path}), kinds.at(GetParam()));
  EXPECT_EQ(dumped(path, "map"), counting(0, 217));
  EXPECT_EQ(dumped(path, "series"), counting(1000, 434));
  EXPECT_EQ(dumped(path, "scalar"), Values{42});
}

TEST_P(Stores, AFileWithNothingInIt) {
  create(path)->close();
  EXPECT_EQ(run({"ncdump", path}), "netcdf out {\n}\n");
  const auto file = open(path, Mode::append);
  write(*file, add_series(*file, 3), 0, {1, 2, 3});
  file->close();
  EXPECT_EQ(dumped(path, "v"), (Values{1, 2, 3}));
}

TEST_P(Stores, EveryTypeAndItsFill) {
  const bool narrow = GetParam() == Format::cdf1 || GetParam() == Format::cdf2;
  const auto file = create(path);
  const auto x = add_dimension(*file, "x", 3);
  std::vector<std::string> expected;
  const auto add = [&]<class T>(T value) {
    const std::string name = proto::concat("a_", proto::name_of(type_of<T>()));
    const std::string bytes(reinterpret_cast<const char*>(&value), sizeof value);
    put_bytes(*file, add_variable(*file, name, {x}, type_of<T>()), {{1}, {1}, {1}}, bytes);
    expected.push_back(proto::concat(name, " = _, ", +value, ", _ ;"));
  };
  add(std::int16_t{258}), add(std::int32_t{-70000}), add(1.5F), add(-2.25);
  if (!narrow) {
    add(std::uint16_t{40000}), add(3000000000U), add(std::int64_t{-5000000000}), add(std::uint64_t{1} << 63);
  }
  put_bytes(*file, add_variable(*file, "a_char", {x}, Type::text),
            {.start = {0}, .count = {2}, .stride = {1}}, "hi");
  put_bytes(*file, add_variable(*file, "a_byte", {x}, Type::int8),
            {.start = {0}, .count = {1}, .stride = {1}}, "\xfe");
  file->close();

  expected.insert(expected.end(), {"a_char = \"hi\" ;", "a_byte = -2, -127, -127 ;"});
  const std::string text = run({"ncdump", path});
  for (const std::string& line : expected) {
    EXPECT_NE(text.find(line), std::string::npos) << line << " is not in " << text;
  }
}

TEST_P(Stores, FillInSkippedRecordsAndUnwrittenVariables) {
  restart({.stripe_size = 4096}, 16384);  // the fill takes many passes
  const auto file = create(path);
  const auto v = add_series(*file, 5000);
  set_fill(*file, add_variable(*file, "idle", {DimensionId{0}, DimensionId{1}}), -1);
  add_variable(*file, "fixed", {DimensionId{1}});
  write(*file, v, 3, counting(3, 5000));
  write(*file, v, 1, counting(1, 5000));
  file->close();

  const Values blank(5000, fill);
  EXPECT_EQ(dumped(path, "v"), joined({blank, counting(1, 5000), blank, counting(3, 5000)}));
  EXPECT_EQ(dumped(path, "idle"), Values(20000, -1));
  EXPECT_EQ(dumped(path, "fixed"), blank);
}

TEST_P(Stores, AFillValueThatIsSetAfterASync) {
  const auto file = create(path, {.header_reserve = 1024});
  write(*file, add_series(*file, 4), 0, counting(0, 4));
  const auto late = add_variable(*file, "late", {DimensionId{1}});
  file->sync();
  set_fill(*file, late, 7);
  file->sync();
  set_fill(*file, late, 8);
  put(*file, late, {.start = {1}, .count = {1}, .stride = {1}}, {5});
  file->close();
  EXPECT_EQ(dumped(path, "late"), (Values{8, 5, 8, 8}));
}

TEST_P(Stores, FillOverARecordThatWasNeverCompleted) {
  const auto file = create(path);
  const auto v = add_series(*file, 100);
  write(*file, v, 0, counting(0, 100));
  write(*file, v, 1, counting(100, 100));
  write_unfinished(*file, v, 1, counting(500, 100));
  write_unfinished(*file, v, 2, counting(200, 100));
  EXPECT_EQ(file->abandon(), draft);
  EXPECT_EQ(dumped(draft, "v"), joined({counting(0, 100), Values(200, fill)}));
}

TEST_P(Stores, ARecordWhoseRoundsSurroundAGet) {
  const auto file = create(path);
  const auto v = add_series(*file, 100);
  const auto target = write_unfinished(*file, v, 1, counting(0, 100));
  EXPECT_EQ(get(*file, v, {{0, 0}, {2, 1}, {1, 1}}).front(), fill);
  file->complete(target);
  file->close();
  EXPECT_EQ(dumped(path, "v"), joined({Values(100, fill), counting(0, 100)}));
}

TEST_P(Stores, APutOfThousandsOfSeparateElements) {
  const auto file = create(path);
  const auto v = add_variable(*file, "v", {add_dimension(*file, "x", 6001)});
  put(*file, v, {.start = {2}, .count = {1}, .stride = {1}}, {-5});
  put(*file, v, {.start = {1}, .count = {2000}, .stride = {3}}, counting(0, 2000));
  EXPECT_EQ(get(*file, v, {{1}, {1000}, {6}}).back(), 1998);
  file->close();

  Values expected(6001, fill);
  expected[2] = -5;
  for (std::size_t i = 0; i < 2000; ++i) {
    expected[1 + 3 * i] = static_cast<std::int32_t>(i);
  }
  EXPECT_EQ(dumped(path, "v"), expected);
}

TEST_P(Stores, ARecordOfSeveralStripes) {
  restart({});
  const auto file = create(path);
  const auto v = add_variable(
      *file, "v",
      {add_dimension(*file, "t", 0), add_dimension(*file, "y", 701), add_dimension(*file, "x", 1001)});
  write(*file, v, 1, counting(0, 701701));
  EXPECT_TRUE(read(*file, v, 1) == counting(0, 701701));
  EXPECT_TRUE(read(*file, v, 0) == Values(701701, fill));
  file->close();
  const std::string column = directory / "column.nc";
  run({"ncks", "-d", "t,1", "-d", "x,1000", path, column});
  Values expected = counting(1, 701);
  std::ranges::for_each(expected, [](std::int32_t& row) { row = row * 1001 - 1; });
  EXPECT_EQ(dumped(column, "v"), expected);
}

TEST_P(Stores, RefusalsThatLeaveItUsable) {
  const auto file = create(path);
  const auto v = add_series(*file, 4);
  write(*file, v, 0, counting(0, 4));
  const std::vector<server::Target> targets{{.variable = v, .record = 5, .shape = {4}},
                                            {.variable = v, .record = std::nullopt, .shape = {4}}};
  EXPECT_TRUE(fails([&] { file->prepare_write(targets); }, ErrorCode::invalid, {path, "record number"}));
  EXPECT_TRUE(fails([&] { read(*file, v, 1); }, ErrorCode::bounds, {path, "record 1"}));
  EXPECT_TRUE(fails([&] { put(*file, v, {{0, 4}, {1, 1}, {1, 1}}, {1}); }, ErrorCode::bounds, {path, "'x'"}));
  EXPECT_TRUE(fails([&] { set_fill(*file, v, 1); }, ErrorCode::invalid, {path, "_FillValue"}));
  file->close();
  EXPECT_EQ(dumped(path, "v"), counting(0, 4));
}

// A file and a plain array, to which the same random things happen.
class Mirror {
 public:
  static constexpr std::uint64_t width = 37;
  static constexpr std::uint64_t most_records = 6;

  explicit Mirror(unsigned seed) : random_(seed) {}

  std::uint64_t below(std::uint64_t limit) { return random_() % limit; }
  const std::vector<Values>& variables() const { return variables_; }

  void add_variable_to(CrashSafeFile& file) {
    add_variable(file, proto::concat("v", variables_.size()), {DimensionId{0}, DimensionId{1}});
    variables_.emplace_back(records_ * width, fill);
  }

  void write_to(CrashSafeFile& file) {
    const auto id = any_variable();
    const std::uint64_t record = below(most_records);
    const Values values = counting(static_cast<std::int32_t>(below(100000)), width);
    write(file, id, record, values);
    assign(id, {.start = {record, 0}, .count = {1, width}, .stride = {1, 1}}, values);
  }

  void put_to(CrashSafeFile& file) {
    const auto id = any_variable();
    const proto::Slab slab = any_slab(most_records);
    const Values values = counting(static_cast<std::int32_t>(below(100000)), slab.count[0] * slab.count[1]);
    put(file, id, slab, values);
    assign(id, slab, values);
  }

  void compare_with(CrashSafeFile& file) {
    if (records_ == 0) {
      return;
    }
    const auto id = any_variable();
    const proto::Slab slab = any_slab(records_);
    EXPECT_EQ(get(file, id, slab), selected(id, slab));
    const std::uint64_t record = below(records_);
    EXPECT_EQ(read(file, id, record), selected(id, {{record, 0}, {1, width}, {1, 1}}));
  }

 private:
  VariableId any_variable() { return static_cast<VariableId>(below(variables_.size())); }

  proto::Slab any_slab(std::uint64_t records) {
    proto::Slab slab;
    for (const std::uint64_t length : {records, width}) {
      slab.start.push_back(below(length));
      slab.stride.push_back(1 + below(3));
      slab.count.push_back(1 + below(proto::divide_up(length - slab.start.back(), slab.stride.back())));
    }
    return slab;
  }

  static std::size_t index(const proto::Slab& slab, std::size_t n) {
    return (slab.start[0] + n / slab.count[1] * slab.stride[0]) * width + slab.start[1] +
           n % slab.count[1] * slab.stride[1];
  }

  void assign(VariableId id, const proto::Slab& slab, const Values& values) {
    records_ = std::max(records_, index(slab, values.size() - 1) / width + 1);
    std::ranges::for_each(variables_, [&](Values& variable) { variable.resize(records_ * width, fill); });
    for (std::size_t n = 0; n < values.size(); ++n) {
      variables_[index_of(id)][index(slab, n)] = values[n];
    }
  }

  Values selected(VariableId id, const proto::Slab& slab) const {
    Values values(slab.count[0] * slab.count[1]);
    for (std::size_t n = 0; n < values.size(); ++n) {
      values[n] = variables_[index_of(id)][index(slab, n)];
    }
    return values;
  }

  std::mt19937 random_;
  std::vector<Values> variables_;
  std::uint64_t records_ = 0;
};

TEST_P(Stores, RandomHistoriesAsAnArrayWould) {
  for (unsigned seed = 1; seed <= 3; ++seed) {
    SCOPED_TRACE(seed);
    restart({.open_files = 1, .stripe_size = 16ULL * seed}, 4096);
    Mirror mirror(seed * 4 + static_cast<unsigned>(GetParam()));
    const auto rival = create(directory / "rival.nc");
    auto file = create(path, {.publish_at_sync = seed == 2});
    add_dimension(*file, "time", 0);
    add_dimension(*file, "x", Mirror::width);
    mirror.add_variable_to(*file);
    const std::vector<std::function<void()>> steps{
        [&] { mirror.write_to(*file); },
        [&] { mirror.put_to(*file); },
        [&] { mirror.compare_with(*file); },
        [&] { mirror.add_variable_to(*file); },
        [&] { set_text(*file, proto::GroupId::root, "note", std::string(mirror.below(2000), 'n')); },
        [&] { add_dimension(*rival, proto::concat("d", rival->schema().revision()), 1), rival->sync(); },
        [&] { file->sync(); },
        [&] { file->close(), file = open(path, Mode::append); }};
    for (int step = 0; step < 25; ++step) {
      steps[mirror.below(mirror.below(2) == 0 ? 3 : steps.size())]();
    }
    file->close();
    rival->close();
    for (std::size_t v = 0; v < mirror.variables().size(); ++v) {
      EXPECT_EQ(dumped(path, proto::concat("v", v)), mirror.variables()[v]) << "variable " << v;
    }
  }
}

constexpr auto root = proto::GroupId::root;

class Opening : public StorageTest {
 protected:
  void make_with_netcdf_c(const std::string& cdl) {
    const std::map<Format, std::string> kinds{
        {Format::cdf1, "nc3"}, {Format::cdf2, "nc6"}, {Format::cdf5, "nc5"}, {Format::netcdf4, "nc4"}};
    save(directory / "in.cdl", "netcdf in {" + cdl + "}");
    run({"ncgen", "-k", kinds.at(GetParam()), "-o", path, directory / "in.cdl"});
  }
};
INSTANTIATE_TEST_SUITE_P(Contract, Opening, all_formats, format_name);

TEST_P(Opening, ReadsAFileOfNetcdfC) {
  make_with_netcdf_c(R"(dimensions: time = unlimited; x = 3;
                        variables: int v(time, x); v:units = "K"; :empty = ""; :pair = 1s, 2s;
                        data: v = 1, 2, 3, 4, 5, 6;)");
  const std::string before = contents_of(path);
  const auto file = open(path, Mode::read);
  EXPECT_EQ(file->schema().format(), GetParam());
  EXPECT_EQ(file->schema().shape(v), (proto::Shape{2, 3}));
  EXPECT_EQ(file->schema()[v].attributes, (std::vector<proto::Attribute>{{"units", Type::text, "K"}}));
  EXPECT_EQ(file->schema()[root].attributes.back(), (proto::Attribute{"pair", Type::int16, {1, 0, 2, 0}}));
  EXPECT_EQ(read(*file, v, 1), (Values{4, 5, 6}));
  EXPECT_EQ(get(*file, v, {{0, 0}, {2, 2}, {1, 2}}), (Values{1, 3, 4, 6}));
  EXPECT_TRUE(fails([&] { write(*file, v, 0, {0, 0, 0}); }, ErrorCode::denied, {path, "reading only"}));
  file->sync();
  file->close();
  EXPECT_TRUE(contents_of(path) == before);
}

TEST_P(Opening, AppendsToAFileOfNetcdfC) {
  make_with_netcdf_c(R"(dimensions: time = unlimited; x = 3;
                        variables: short v(time, x); int map(x);
                        data: v = 1, 2, 3, 4, 5, 6; map = 7, 8, 9;)");
  const auto file = open(path, Mode::append);
  write(*file, add_variable(*file, "more", {DimensionId{0}, DimensionId{1}}), 2, {10, 11, 12});
  file->close();
  EXPECT_EQ(dumped(path, "v"), (Values{1, 2, 3, 4, 5, 6, fill, fill, fill}));
  EXPECT_EQ(dumped(path, "map"), (Values{7, 8, 9}));
  EXPECT_EQ(dumped(path, "more"), joined({Values(6, fill), {10, 11, 12}}));
}

TEST_P(Opening, NetcdfCAddsAVariableToOurs) {
  make_series(path, {1, 2, 3});
  run({"ncap2", "-A", "-v", "-s", "w=v*2", path, path});
  const auto file = open(path, Mode::read);
  EXPECT_EQ(read(*file, *file->schema().find_variable("w"), 0), (Values{2, 4, 6}));
  file->close();
}

TEST_P(Opening, AttributesAreReplacedAndRemoved) {
  auto file = create(path);
  add_series(*file, 2);
  for (const char* name : {"a", "b", "c"}) {
    set_text(*file, v, name, "first");
  }
  write(*file, v, 0, {1, 2});
  file->close();
  file = open(path, Mode::append);
  file->define(proto::RemoveAttribute{.owner = v, .name = "a"});
  set_text(*file, v, "c", "a longer second");
  file->close();
  EXPECT_NE(
      run({"ncdump", "-h", path}).find("x) ;\n\t\tv:b = \"first\" ;\n\t\tv:c = \"a longer second\" ;\n}"),
      std::string::npos);
  EXPECT_EQ(dumped(path, "v"), (Values{1, 2}));
}

TEST_P(Opening, ARecordThatGetsNoDataKeepsItsValues) {
  make_series(path, {1, 2});
  const auto file = open(path, Mode::append);
  const server::Target target{.variable = v, .record = 0, .shape = {2}};
  file->prepare_write({&target, 1});
  file->abandon();
  EXPECT_EQ(dumped(path, "v"), (Values{1, 2}));
}

TEST_P(Opening, AReaderIsRightOrTheWriterIsRefused) {
  make_series(path, counting(0, 500));
  const auto reader = open(path, Mode::read);
  try {
    const auto writer = open(path, Mode::append);
    set_text(*writer, root, "history", std::string(5000, 'h'));
    writer->close();
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find(path), std::string::npos);
  }
  EXPECT_EQ(read(*reader, v, 0), counting(0, 500));
  reader->close();
}

TEST_P(Opening, ATruncatedFile) {
  make_series(path, counting(0, 5000));
  const std::string whole = contents_of(path);
  // A classic file may end within its last record, and then only the read fails.
  save(path, whole.substr(0, whole.size() - 1));
  EXPECT_TRUE(fails([&] { read(*open(path, Mode::read), v, 0); }, ErrorCode::bad_file, {path, "truncated"}));
  for (const std::size_t size : {std::size_t{2}, std::size_t{10}, std::size_t{70}}) {
    save(path, whole.substr(0, size));
    for (const Mode mode : {Mode::read, Mode::append}) {
      EXPECT_TRUE(fails([&] { open(path, mode); }, ErrorCode::bad_file, {path, "truncated"})) << size;
    }
    EXPECT_EQ(contents_of(path).size(), size);
  }
  EXPECT_EQ(storage->open_files(), 0U);
}

TEST_P(Opening, WhatIsNotNetcdf) {
  EXPECT_TRUE(fails([&] { open(path, Mode::read); }, ErrorCode::not_found, {path, "No such file"}));
  make_series(path, {1});
  const std::map<std::string, std::string> causes{
      {"", "empty"},
      {"time,value\r\n1,2\r\n", "not a netCDF file"},
      {"netcdf in {}", "CDL"},
      {"\x1f\x8b\x08", "gzip"},
      {contents_of(path).substr(0, 8) + std::string(900, 'x'), ""}};
  for (const auto& bad : causes) {
    save(path, bad.first);
    EXPECT_TRUE(fails([&] { open(path, Mode::append); }, ErrorCode::bad_file, {path, bad.second}));
  }
}

using Classic = StorageTest;
INSTANTIATE_TEST_SUITE_P(Contract, Classic, classic_formats, format_name);

TEST_P(Classic, NothingMovesUntilTheHeaderIsOutgrown) {
  const auto file = create(path, {.header_reserve = 6000});
  add_series(*file, 300);
  write(*file, add_variable(*file, "map", {DimensionId{1}}), {}, counting(7, 300));
  const std::uint64_t origin = file->layout(v).origin;
  for (int i = 0; i < 5; ++i) {
    set_text(*file, root, proto::concat("note", i), std::string(1024, 'n'));
    write(*file, v, i, counting(300 * i, 300));
    EXPECT_EQ(file->layout(v).origin, origin);
  }
  set_text(*file, root, "long", std::string(4096, 'l'));
  write(*file, add_variable(*file, "late", {DimensionId{0}}), 4, {1});
  EXPECT_GT(file->layout(v).origin, origin);
  file->close();
  EXPECT_EQ(dumped(path, "v"), counting(0, 1500));
  EXPECT_EQ(dumped(path, "map"), counting(7, 300));
  EXPECT_EQ(dumped(path, "late"), (Values{fill, fill, fill, fill, 1}));
}

// If our size of the header were off by one word, PnetCDF would move the data unforeseen, or we needlessly.
TEST_P(Classic, TheLastWordOfHeaderRoomIsUsed) {
  const auto file = create(path);
  set_text(*file, add_series(*file, 3), "units", "m s-1");
  set_text(*file, root, "pad", "");
  write(*file, v, 0, {1, 2, 3});
  file->sync();
  const std::uint64_t origin = file->layout(v).origin;
  const std::size_t room = origin - contents_of(draft).find_last_not_of('\0', origin - 1) - 2;
  set_text(*file, root, "pad", std::string(room, 'p'));
  file->sync();
  EXPECT_EQ(file->layout(v).origin, origin);
  set_text(*file, root, "pad", std::string(room + 1, 'p'));
  file->sync();
  EXPECT_EQ(file->layout(v).origin, 3 * origin);  // the header, as much again, and alignment
  file->close();
}

TEST_P(Classic, OtherStripesAndAlignmentHintsMoveNothing) {
  auto file = create(path, {.header_reserve = 1024});
  write(*file, add_variable(*file, "a", {add_dimension(*file, "x", 5)}), {}, counting(0, 5));
  const auto b = add_variable(*file, "b", {DimensionId{0}});
  write(*file, b, {}, counting(5, 5));
  const std::uint64_t origin = file->layout(b).origin;
  file->close();
  file =
      storage->open(path, Mode::append,
                    {.header_reserve = 65536, .stripe_size = 4096, .hints = {{"nc_var_align_size", "512"}}});
  set_text(*file, root, "title", "again");
  file->sync();
  EXPECT_EQ(file->layout(b).origin, origin);
  EXPECT_EQ(file->layout(b).unit, 4096U);
  file->close();
  EXPECT_EQ(dumped(path, "b"), counting(5, 5));
}

TEST_P(Classic, TheLastRecordIsPadded) {
  const auto file = create(path);
  const auto time = add_dimension(*file, "time", 0);
  const auto x = add_dimension(*file, "x", 3);
  add_variable(*file, "first", {time, x}, Type::int16);
  put_bytes(*file, add_variable(*file, "last", {time, x}, Type::text),
            {.start = {1, 0}, .count = {1, 2}, .stride = {1, 1}}, "ab");
  const std::uint64_t origin = file->layout(v).origin;
  file->close();
  EXPECT_EQ(std::filesystem::file_size(path), origin + std::uint64_t{2} * (8 + 4));
  EXPECT_NE(run({"ncvalidator", path}).find("is a valid NetCDF"), std::string::npos);
}

TEST_P(Classic, AHintForCollectiveBufferingChangesNoValue) {
  restart({.stripe_size = 64, .hints = {{"romio_cb_write", "enable"}}}, 8192);
  const auto file = create(path);
  write(*file, add_series(*file, 7000), 1, counting(0, 7000));
  put(*file, v, {.start = {0, 1}, .count = {1, 2}, .stride = {1, 2}}, {5, 6});
  EXPECT_EQ(get(*file, v, {{0, 1}, {2, 2}, {1, 1}}), (Values{5, fill, 1, 2}));
  file->close();
  EXPECT_EQ(dumped(path, "v"), joined({{fill, 5, fill, 6}, Values(6996, fill), counting(0, 7000)}));
}

TEST_P(Classic, EveryByteOfAHeaderMayBeCutOffOrDamaged) {
  const auto file = create(path);
  set_text(*file, add_series(*file, 2), "units", "K");
  write(*file, v, 0, {1, 2});
  file->close();
  const std::string whole = contents_of(path);
  std::size_t refused = 0;
  for (std::size_t at = 1; at < whole.find_last_not_of('\0', whole.size() - 9); ++at) {
    save(path, whole.substr(0, at));
    EXPECT_TRUE(fails([&] { open(path, Mode::read); }, ErrorCode::bad_file, {path, "truncated"})) << at;
    save(path, std::string(whole).replace(at, 1, "\x7f"));
    try {
      open(path, Mode::read)->close();
    } catch (const Error& error) {
      ++refused;
      EXPECT_NE(std::string(error.what()).find(path), std::string::npos) << error.what();
    }
  }
  EXPECT_GT(refused, 60U);
  EXPECT_FALSE(storage->cannot_shut_down());
}

TEST_P(Classic, AFileThatIsCutShortWhileItIsRead) {
  make_series(path, counting(0, 500));
  const auto file = open(path, Mode::read);
  on_first([&] { std::filesystem::resize_file(path, 1000); });
  EXPECT_TRUE(fails([&] { read(*file, v, 0); }, ErrorCode::bad_file, {path, "truncated"}));
  file->close();
}

}  // namespace
}  // namespace millrace::test
