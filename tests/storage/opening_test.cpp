// Reading and appending, and definitions that come after data.

#include "proto/errors.hpp"
#include "tests/storage/fixture.hpp"

namespace millrace::test {
namespace {

constexpr VariableId v{0};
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
  file->define(proto::RemoveAttribute{v, "a"});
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
  const server::Target target{v, 0, {2}};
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
  for (const std::size_t size : {std::size_t{2}, std::size_t{10}, std::size_t{70}, whole.size() - 1}) {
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
  EXPECT_EQ(file->layout(b).cell, 4096U);
  file->close();
  EXPECT_EQ(dumped(path, "b"), counting(5, 5));
}

TEST_P(Classic, TheLastRecordIsPadded) {
  const auto file = create(path);
  const auto time = add_dimension(*file, "time", 0);
  const auto x = add_dimension(*file, "x", 3);
  add_variable(*file, "first", {time, x}, Type::int16);
  file->put(add_variable(*file, "last", {time, x}, Type::text), {{1, 0}, {1, 2}, {1, 1}}, "ab");
  const std::uint64_t origin = file->layout(v).origin;
  file->close();
  EXPECT_EQ(std::filesystem::file_size(path), origin + std::uint64_t{2} * (8 + 4));
  EXPECT_NE(run({"ncvalidator", path}).find("is a valid NetCDF"), std::string::npos);
}

TEST_P(Classic, CollectiveBufferingWhenTheUserAsksForIt) {
  restart({.stripe_size = 64, .hints = {{"romio_cb_write", "enable"}}}, 8192);
  const auto file = create(path);
  write(*file, add_series(*file, 7000), 1, counting(0, 7000));
  put(*file, v, {{0, 1}, {1, 2}, {1, 2}}, {5, 6});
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
  EXPECT_FALSE(storage->wedged());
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
