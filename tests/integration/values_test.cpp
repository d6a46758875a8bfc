// The data model: types and conversions, put and get, text, attributes and groups.
#include <array>
#include <cmath>
#include <limits>

#include "tests/integration/harness/judge.hpp"

namespace millrace::test {
namespace {

using Strings = std::vector<std::string>;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

class Values : public ByFormat {};
FOR_FORMATS(Values, every_format);

class Netcdf4 : public InScratch {
 protected:
  CreateOptions options{.format = Format::netcdf4};
};

template <class T>
Value extremes() {
  return {std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max()};
}

TEST_P(Values, EveryTypeKeepsItsExtremesInVariablesAndAttributes) {
  std::vector<Value> samples{extremes<std::int8_t>(), extremes<std::int16_t>(), extremes<std::int32_t>(),
                             extremes<float>(),       extremes<double>(),       Value("ab")};
  if (options.format == Format::cdf5 || options.format == Format::netcdf4) {
    samples.insert(samples.end(),
                   {extremes<std::uint8_t>(), extremes<std::uint16_t>(), extremes<std::uint32_t>(),
                    extremes<std::int64_t>(), extremes<std::uint64_t>()});
  }
  const auto name = [](const Value& sample) {
    return "type" + std::to_string(static_cast<int>(sample.type()));
  };
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    const auto decomposition = io.decomposition({2}, Indices{io.rank()});
    auto file = io.create(path, options);
    const auto cell = file.add_dimension("cell", 2);
    for (const Value& sample : samples) {
      auto variable = file.add_variable(name(sample), sample.type(), {cell});
      variable.set_attribute("range", sample);
      variable.write(decomposition, {sample.type(), &sample.bytes()[io.rank() * size_of(sample.type())], 1});
    }
    file.close();
    file = io.open(path);
    for (const Value& sample : samples) {
      std::string bytes(sample.bytes().size(), '?');
      file.variable(name(sample)).get_all({sample.type(), bytes.data(), 2});
      EXPECT_EQ(bytes, sample.bytes());
      EXPECT_TRUE(file.variable(name(sample)).attribute("range") == sample) << name(sample);
    }
  });
  const Netcdf file(path);
  for (const Value& sample : samples) {
    EXPECT_EQ(file.type(name(sample)), sample.type());
    EXPECT_EQ(file.bytes(name(sample)), sample.bytes());
    EXPECT_TRUE(file.attribute(name(sample), "range") == sample) << name(sample);
  }
}

TEST_P(Values, ANumberThatDoesNotFitBecomesFillAndKeepsTheFileUnpublished) {
  const Numbers values{0.1, 1e300, infinity, -infinity, not_a_number, -2.75};
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    const auto decomposition = io.decomposition({6}, block(6, io));
    const auto mine = std::span(values).subspan(io.rank() == 0 ? 0 : 3, 3);
    auto file = io.create(path, options);
    const auto cell = file.add_dimension("cell", 6);
    auto real = file.add_variable<float>("real", {cell}, {.fill_value = -9});
    auto whole = file.add_variable<short>("whole", {cell}, {.fill_value = -9});
    real.write(decomposition, mine);
    EXPECT_TRUE(throws([&] { file.sync(); }, ErrorCode::range, {"out.nc", "'real'"}));
    whole.write(decomposition, mine);
    EXPECT_TRUE(throws([&] { file.close(); }, ErrorCode::range, {"out.nc", "'real'"}));
  });
  EXPECT_FALSE(exists(path));
  const Netcdf file(partial);
  std::array<float, 6> real{};
  nc(nc_get_var_float(file.id(), file.find("real").second, real.data()));
  EXPECT_TRUE(same({real.begin(), real.end()}, {0.1F, -9, infinity, -infinity, not_a_number, -2.75}));
  EXPECT_TRUE(same(file.numbers("whole"), {0, -9, -9, -9, -9, -2}));
}

TEST_P(Values, SyncGoesOnFlushingAfterANumberThatDidNotFit) {
  options.publish_at_sync = true;
  run_job(shared_server(2), {.ranks = 1}, [&](Connection& io) {
    History history(io, path, options, 2);
    history.variable.write(history.decomposition, Numbers{1, 1e300}, 0);
    history.variable.write(history.decomposition, Numbers{3, 4}, 1);
    EXPECT_TRUE(throws([&] { history.file.sync(); }, ErrorCode::range, {"'T'"}));
    EXPECT_FALSE(exists(path));
    std::filesystem::copy_file(partial, scratch / "seen.nc");
  });
  EXPECT_TRUE(same(Netcdf(scratch / "seen.nc").numbers("T"), {1, NC_FILL_FLOAT, 3, 4}));
}

TEST_P(Values, RanksMustAgreeOnTheSlabOfAPutAll) {
  const auto failures = attempt(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    auto file = io.create(path, options);
    file.add_variable<double>("t", {file.add_dimension("time", unlimited)})
        .put_all(1.0, {.start = {io.rank()}});
    file.close();
  });
  EXPECT_TRUE(all_fail(failures, ErrorCode::disagreement, {"rank 1", "put_all"}));
}

TEST_P(Values, OverlongTextAndUnknownEnumerationsAreRefusedAtOnce) {
  run_job(shared_server(2), {.ranks = 1}, [&](Connection& io) {
    auto file = io.create(path, options);
    auto text =
        file.add_variable<char>("text", {file.add_dimension("time", unlimited), file.add_dimension("n", 4)});
    EXPECT_TRUE(throws([&] { text.put("12345"); }, ErrorCode::invalid, {"'text'"}));
    EXPECT_TRUE(throws([&] { file.add_variable("v", Type{99}); }, ErrorCode::invalid, {"type", "99"}));
    EXPECT_TRUE(throws([&] { text.set_compression({Codec{9}, 1}); }, ErrorCode::invalid, {"codec", "9"}));
    EXPECT_TRUE(throws([&] { io.create(path, {.format = Format{9}}); }, ErrorCode::invalid, {"format"}));
    EXPECT_TRUE(throws([&] { io.open(path, {.mode = Mode{9}}); }, ErrorCode::invalid, {"mode"}));
    EXPECT_TRUE(throws([&] { io.decomposition({1}, Indices{0}, {Rearranger{9}}); }, ErrorCode::invalid,
                       {"rearranger"}));
  });
  EXPECT_TRUE(exists(path));
}

TEST_P(Values, AReadThatDoesNotFitFailsOnEveryRank) {
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    History history(io, path, options, 200);
    history.write(0);
    std::vector<std::int8_t> narrow(100);
    EXPECT_TRUE(
        throws([&] { history.variable.read(history.decomposition, narrow, 0); }, ErrorCode::range, {"'T'"}));
    EXPECT_EQ(narrow[0], io.rank() == 0 ? 1 : 101);
    EXPECT_TRUE(throws([&] { history.variable.get_all<std::int8_t>(); }, ErrorCode::range, {"'T'"}));
    EXPECT_TRUE(throws([&] { history.variable.put("text"); }, ErrorCode::invalid, {"'T'"}));
  });
  EXPECT_TRUE(holds_history(path, 200, 1));
}

TEST_P(Values, ShortTextIsPaddedWithNuls) {
  const std::string date = "2000-01-01_00:00:00";
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    auto file = io.create(path, options);
    auto times = file.add_variable<char>(
        "Times", {file.add_dimension("time", unlimited), file.add_dimension("length", 64)});
    times.put_all(std::string(64, 'x'), {.start = {0, 0}});
    times.put_all(date, {.start = {0, 0}, .count = {1, 64}});
    times.put_all(date, {.start = {1, 0}});
    EXPECT_TRUE(throws(
        [&] {
          times.put(std::string(65, 'x'), {.start = {0, 0}, .count = {1, 64}});
        },
        ErrorCode::invalid, {"'Times'"}));
  });
  const std::string padded = date + std::string(45, '\0');
  EXPECT_EQ(Netcdf(path).bytes("Times"), padded + padded);
}

TEST_P(Values, RanksPutAndGetIndependentlyWithStrides) {
  run_job(shared_server(2), {.ranks = 3}, [&](Connection& io) {
    auto file = io.create(path, options);
    auto grid = file.add_variable<int>(
        "grid", {file.add_dimension("time", unlimited), file.add_dimension("x", 6)}, {.fill_value = 0});
    if (const int rank = io.rank(); rank > 0) {
      const Slab mine{.start = {rank - 1, rank}, .count = {2, 2}, .stride = {2, 3}};
      const std::vector values{10 * rank + 1, 10 * rank + 2, 10 * rank + 3, 10 * rank + 4};
      grid.put(values, mine);
      EXPECT_EQ(grid.get<int>(mine), values);
    }
    file.sync();
    EXPECT_EQ(grid.shape(), Extents(4, 6));
    EXPECT_EQ(grid.get_all<int>({.start = {1, 2}, .stride = {2, 3}}), (std::vector{21, 22, 23, 24}));
    EXPECT_TRUE(throws(
        [&] {
          grid.get<int>({.start = {0, 4}, .count = {1, 2}, .stride = {1, 2}});
        },
        ErrorCode::bounds, {"'grid'", "'x'"}));
  });
  EXPECT_TRUE(same(Netcdf(path).numbers("grid"),
                   {0, 11, 0, 0, 12, 0, 0, 0, 21, 0, 0, 22, 0, 13, 0, 0, 14, 0, 0, 0, 23, 0, 0, 24}));
}

TEST_P(Values, APutFollowsItsRanksEarlierWrite) {
  run_job(shared_server(3), {.ranks = 3}, [&](Connection& io) {
    History history(io, path, options, 30);
    for (int record = 0; record < 12; ++record) {
      history.write(record);
      if (io.rank() == record % 3) {
        history.variable.put(-1, {.start = {record, 29 - record}, .count = {1, 1}});
      }
    }
  });
  Numbers expected = all_values(30, 12);
  for (int record = 0; record < 12; ++record) {
    expected[30 * record + 29 - record] = -1;
  }
  EXPECT_TRUE(same(Netcdf(path).numbers("T"), expected));
}

TEST_P(Values, APutAndAGetMayExceedEveryBudget) {
  const Numbers values = all_values(100000);
  run_job(shared_server(3, {"--memory", "64KiB", "--jobs", "2"}), {.ranks = 2, .options = {.staging = 4096}},
          [&](Connection& io) {
            auto file = io.create(path, options);
            auto variable =
                file.add_variable<double>("v", {file.add_dimension("y", 250), file.add_dimension("x", 400)});
            if (io.rank() == 1) {
              variable.put(values);
              EXPECT_TRUE(same(variable.get<double>(), values));
            }
            file.sync();
            EXPECT_TRUE(same(variable.get_all<double>(), values));
          });
  EXPECT_TRUE(same(Netcdf(path).numbers("v"), values));
}

TEST_P(Values, AttributesAreReplacedAndRemovedAfterData) {
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    History history(io, path, options, 10);
    history.variable.set_attribute("first", 1);
    history.variable.set_attribute("second", "two");
    history.variable.set_attribute("empty", "");
    history.write(0);
    history.file.sync();
    history.variable.set_attribute("first", {1.5, 2.5});
    history.variable.remove_attribute("second");
    EXPECT_TRUE(throws([&] { history.variable.set_attribute("_FillValue", 1.0F); }, ErrorCode::invalid,
                       {"first write"}));
  });
  const Netcdf file(path);
  EXPECT_EQ(file.attribute_names("T"), (Strings{"first", "empty"}));
  EXPECT_TRUE(file.attribute("T", "first") == Value({1.5, 2.5}));
  EXPECT_EQ(file.attribute("T", "empty").text(), "");
}

TEST_P(Values, NamesAreCheckedAndNormalised) {
  const std::string composed = "temp\u00e9rature";
  const std::string decomposed = "tempe\u0301rature";
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    auto file = io.create(path, options);
    file.add_variable<int>(decomposed).put_all(3);
    EXPECT_TRUE(file.has_variable(composed) && file.has_variable(decomposed));
    EXPECT_TRUE(throws([&] { file.add_variable<int>(composed); }, ErrorCode::exists));
    for (const std::string& name : Strings{"", "trailing ", "tab\there", "\xff", std::string(257, 'n')}) {
      EXPECT_TRUE(throws([&] { file.add_variable<int>(name); }, ErrorCode::invalid)) << name;
    }
  });
  EXPECT_EQ(Netcdf(path).variables(), Strings{composed});
}

TEST_F(Netcdf4, StringsGoBesideDecomposedData) {
  const Strings stations{"Oslo", "", "Tromsø", std::string(10000, 's')};
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    History history(io, path, options, 100);
    history.write(0);
    auto names = history.file.add_variable("names", Type::string, {history.file.add_dimension("station", 4)});
    names.set_attribute("aliases", Strings{"a", "b"});
    names.put_all(stations);
    history.write(1);
    if (io.rank() == 1) {
      EXPECT_EQ(names.get_strings({.stride = {2}}), (Strings{"Oslo", "Tromsø"}));
    }
    history.file.close();
    EXPECT_EQ(io.open(path).variable("names").get_strings_all(), stations);
  });
  EXPECT_TRUE(holds_history(path, 100, 2));
  EXPECT_EQ(Netcdf(path).strings("names"), stations);
  EXPECT_EQ(Netcdf(path).attribute("names", "aliases").strings(), (Strings{"a", "b"}));
}

TEST_F(Netcdf4, GroupsHaveTheirOwnUnlimitedDimensions) {
  run_job(shared_server(2), {.ranks = 2}, [&](Connection& io) {
    History history(io, path, options, 10);
    const auto member = history.file.add_dimension("forecast/member", unlimited);
    auto deep =
        history.file.add_variable<int>("forecast/surface/T", {member, history.file.dimension("cell")});
    history.file.group("forecast").set_attribute("centre", "here");
    history.write(0);
    for (int record = 0; record < 3; ++record) {
      deep.write(history.decomposition, values_at(history.indices, record, 1), record);
    }
    history.file.close();

    const auto file = io.open(path);
    EXPECT_EQ(file.groups().size(), 2U);
    EXPECT_EQ(file.variable("forecast/surface/T").dimensions()[0].name(), "forecast/member");
    EXPECT_TRUE(same(file.variable("forecast/surface/T").get_all<double>(), all_values(10, 3, 1)));
  });
  EXPECT_TRUE(holds_history(path, 10, 1));
  EXPECT_TRUE(same(Netcdf(path).numbers("forecast/surface/T"), all_values(10, 3, 1)));
  EXPECT_EQ(Netcdf(path).attribute("forecast/", "centre").text(), "here");
}

TEST_F(Netcdf4, ChunksAndCompressionReachTheFile) {
  run_job(shared_server(3), {.ranks = 2}, [&](Connection& io) {
    History history(io, path, options, 1000);
    history.variable.set_chunks({2, 300});
    history.variable.set_compression(deflate(4));
    history.write_records(0, 3);
    EXPECT_TRUE(throws([&] { history.variable.set_chunks({1, 10}); }, ErrorCode::invalid, {"first write"}));
  });
  EXPECT_TRUE(holds_history(path, 1000, 3));
  const Netcdf file(path);
  std::array<std::size_t, 2> chunks{};
  int level = 0;
  nc(nc_inq_var_chunking(file.id(), file.find("T").second, nullptr, chunks.data()));
  nc(nc_inq_var_deflate(file.id(), file.find("T").second, nullptr, nullptr, &level));
  EXPECT_EQ(chunks, (std::array<std::size_t, 2>{2, 300}));
  EXPECT_EQ(level, 4);
}

}  // namespace
}  // namespace millrace::test
