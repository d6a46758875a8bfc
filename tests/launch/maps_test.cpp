#include <algorithm>
#include <numeric>
#include <random>

#include "launch/tools/bench/check.hpp"
#include "launch/tools/maps/choice.hpp"
#include "refusal.hpp"

namespace millrace::launch {
namespace {

using Indices = std::vector<std::int64_t>;

Indices indices_of(const RankPart& part) {
  Indices indices;
  part.for_each_run([&](std::int64_t first, std::uint64_t count) {
    for (std::uint64_t cell = 0; cell < count; ++cell) {
      indices.push_back(first + static_cast<std::int64_t>(cell));
    }
  });
  return indices;
}

TEST(Patterns, GiveEveryCellToExactlyOneRank) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 400; ++trial) {
    Distribution distribution{.shape = proto::Shape(1 + random() % 4),
                              .pattern = static_cast<Pattern>(trial % 4)};
    std::ranges::generate(distribution.shape, [&] { return 1 + random() % 7; });
    const std::uint32_t ranks = 1 + random() % 13;
    Indices all;
    for (std::uint32_t rank = 0; rank < ranks; ++rank) {
      const RankPart part(distribution, rank, ranks);
      const Indices mine = indices_of(part);
      ASSERT_EQ(mine.size(), part.size());
      for (std::size_t slot = 1; distribution.stride(ranks) > 0 && slot < mine.size(); ++slot) {
        ASSERT_EQ(mine[slot] - mine[slot - 1], distribution.stride(ranks));
      }
      all.insert(all.end(), mine.begin(), mine.end());
    }
    Indices expected(proto::element_count(distribution.shape));
    std::iota(expected.begin(), expected.end(), 0);
    std::ranges::sort(all);
    ASSERT_EQ(all, expected) << "trial " << trial;
  }
}

TEST(Patterns, HaveTheShapesThatTheirNamesPromise) {
  EXPECT_EQ(indices_of({{{2, 5}, Pattern::block}, 1, 3}), (Indices{4, 5, 6}));
  EXPECT_EQ(indices_of({{{2, 5}, Pattern::roundrobin}, 1, 3}), (Indices{1, 4, 7}));
  EXPECT_EQ(indices_of({{{2, 2, 4}, Pattern::tile}, 3, 4}), (Indices{6, 7, 14, 15}));
  EXPECT_GT(statistics_of({"", {4000}, {indices_of({{{4000}, Pattern::random}, 0, 4})}}).runs, 990U);
}

TEST(TextForm, ReadsAlikeHoweverItWasSaved) {
  for (const std::string text : {
           "version 2001 npes 3 ndims 2\n3 2\n0 3\n6 0 1\n1 0\n\n2 2\n2 3\n",
           "\xEF\xBB\xBFversion 2001 npes 3 ndims 2 \r\n3 2 \r\n0 3\r\n6 0 1 \r\n1 0\r\n\r\n2 2\r\n2 3",
           "\n\nversion\t2001  npes 3 ndims 2\n\n3\t2\n0 3\n6\t0\n1\n\n1 0\n2 2\n 2 3\n\nObtained 2 "
           "frames.\n1 2",
       }) {
    const Map map = parse_text_map(text);
    EXPECT_EQ(map.shape, (proto::Shape{2, 3}));
    EXPECT_EQ(map.ranks, (std::vector<Indices>{{5, -1, 0}, {}, {1, 2}}));
  }
}

TEST(TextForm, NamesTheLineAndTheDamage) {
  const std::string head = "version 2001 npes 2 ndims 1\n4\n";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "line 1: expected a heading"},
      {"version 2000 npes 2 ndims 1\n", "version 2000 is not known"},
      {"version 2001 npes 99999999999 ndims 1\n", "from 1 to 4194304 ranks"},
      {"version 2001 npes 2 ndims 1000000000\n", "ndims is 1000000000"},
      {"version 2001 npes 2 ndims 2\n4\n0 2\n1 2\n", "line 3: the lengths do not match 'ndims 2'"},
      {"version 2001 npes 2 ndims 2\n4000000000 4000000000\n", "beyond the limit"},
      {"version 2001 npes 2 ndims 1\n0\n", "cannot have the length 0"},
      {head + "0 2\n1 2\n", "line 4: expected rank 1, but found the end of the file"},
      {head + "0 2\n1 2\n1 2\n3", "line 6: expected entry 2 of the 2 of rank 1"},
      {head + "0 2\n1 2x\n", "line 4: expected entry 2 of the 2 of rank 0, but found '2x'"},
      {head + "0 2\n1 5\n", "line 4: rank 0 has the index 5, but the cells are numbered from 1 to 4"},
      {head + "0 2\n1\n1 2\n3 4\n", "line 5: rank 0 does not have the 2 entries"},
      {head + "0 2\n1 2\n1 1\n3 4\n", "line 6: rank 1 does not have the 1 entries"},
      {head + "0 999999999999\n1 2\n", "expected entry 3"},
      {head + "0 -2\n", "cannot have -2 entries"},
      {head + "1 2\n1 2\n", "expected rank 0, but found 1"},
      {head + "0 1\n1\n1 1\n2\n2 1\n3\n", "more ranks than 'npes 2'"},
  };
  for (const auto& damage : cases) {
    EXPECT_TRUE(refused([&] { parse_text_map(damage.first); }, damage.second));
  }
}

TEST(Assignment, PrefersTheLargestMapThatFitsAndRepeatsItThroughLeadingDimensions) {
  const auto columns =
      std::make_shared<const Map>(Map{.name = "columns", .shape = {3}, .ranks = {{2, -1}, {0}}});
  const auto levels =
      std::make_shared<const Map>(Map{.name = "levels", .shape = {4, 3}, .ranks = {{0}, {1}}});
  const Choice choice{.clients = 2, .pattern = Pattern::tile, .maps = {columns, levels}};
  const Assignment result = assign(choice,
                                   {{.shape = {4, 3}},
                                    {.shape = {2, 3}},
                                    {.shape = {3, 50}},
                                    {.shape = {5}},
                                    {.shape = {3}, .decomposable = false},
                                    {.shape = {4, 3}}},
                                   10);
  ASSERT_EQ(result.of_array, (std::vector<std::size_t>{0, 1, 2, 3, 4, 0}));
  EXPECT_EQ(result.distributions[0].map, levels);
  EXPECT_EQ(indices_of({result.distributions[1], 0, 2}), (Indices{2, -1, 5, -1}));
  EXPECT_EQ(result.distributions[2].pattern, Pattern::tile);
  EXPECT_EQ(result.distributions[3].pattern, Pattern::whole);
  EXPECT_EQ(result.distributions[4].pattern, Pattern::whole);
  EXPECT_TRUE(refused([&] { assign(choice, {{{5, 3}}}, 10); }, "'levels' has the shape 4x3"));
}

TEST(Checking, NamesTheCellThatDiffers) {
  const RankPart part({.shape = {9}, .pattern = Pattern::roundrobin}, 1, 3);
  const std::vector<float> written{100, 200, 300};
  const auto checking = [&](const std::vector<float>& found, int keep_bits) {
    return [=, &written] {
      check_values(written, reinterpret_cast<const std::byte*>(found.data()), part, keep_bits);
    };
  };
  EXPECT_NO_THROW(checking(written, 0)());
  EXPECT_TRUE(refused(checking({100, 200, 301}, 0), "index 7 reads as 301, but was written as 300"));
  EXPECT_NO_THROW(checking({100, 200, 304}, 4)());
  EXPECT_TRUE(refused(checking({100, 208, 304}, 4), "index 4 reads as 208"));
}

}  // namespace
}  // namespace millrace::launch
