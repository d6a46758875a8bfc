// The parts of storage that need no file.

#include <gtest/gtest.h>

#include <random>

#include "server/storage/ledger.hpp"
#include "server/storage/mpi_io.hpp"
#include "server/storage/pool.hpp"
#include "server/storage/stripes.hpp"

namespace millrace::server {
namespace {

using Ranges = std::vector<proto::Range>;

void poke(std::string& bytes, std::size_t offset, std::uint32_t value) {
  for (std::size_t i = 0; i < 4; ++i) {
    bytes[offset + i] = static_cast<char>(value >> (8 * i));
  }
}

std::string plain_layout(std::uint32_t size, std::uint32_t count, std::uint32_t pattern = 1) {
  std::string bytes(32 + 24, '\0');
  poke(bytes, 0, 0x0BD10BD0);
  poke(bytes, 4, pattern);
  poke(bytes, 24, size);
  poke(bytes, 28, count);
  return bytes;
}

std::string progressive_layout(const std::vector<std::string>& components) {
  std::string bytes(32 + 48 * components.size(), '\0');
  poke(bytes, 0, 0x0BD60BD0);
  poke(bytes, 14, static_cast<std::uint32_t>(components.size()));
  for (std::size_t i = 0; i < components.size(); ++i) {
    poke(bytes, 32 + 48 * i + 24, static_cast<std::uint32_t>(bytes.size()));
    bytes += components[i];
  }
  return bytes;
}

TEST(Lustre, PlainLayouts) {
  std::string bytes = plain_layout(4U << 20, 8);
  EXPECT_EQ(parse_lustre_layout(bytes), (Striping{4U << 20, 8}));
  poke(bytes, 0, 0x0BD30BD0);
  EXPECT_EQ(parse_lustre_layout(bytes), (Striping{4U << 20, 8}));
  EXPECT_EQ(parse_lustre_layout(plain_layout(65536, 0xFFFF)), (Striping{65536, 0}));
  EXPECT_EQ(parse_lustre_layout(plain_layout(0, 1)), std::nullopt);
  EXPECT_EQ(parse_lustre_layout(std::string(64, 'x')), std::nullopt);
}

TEST(Lustre, AProgressiveLayoutGivesItsLargestRealStripes) {
  std::string bytes = progressive_layout({plain_layout(64U << 20, 0, 0x100), plain_layout(1U << 20, 1),
                                          plain_layout(16U << 20, 32), plain_layout(1U << 30, 0)});
  poke(bytes, 32 + 48 * 3 + 4, 0x40);
  EXPECT_EQ(parse_lustre_layout(bytes), (Striping{16U << 20, 32}));
}

TEST(Lustre, DamagedLayoutsGiveNothing) {
  std::string bytes = progressive_layout({plain_layout(1U << 20, 4)});
  for (std::size_t size = 0; size < 32 + 48 + 32; ++size) {
    EXPECT_EQ(parse_lustre_layout(bytes.substr(0, size)), std::nullopt) << size;
  }
  poke(bytes, 32 + 24, 0xFFFFFFF0);
  EXPECT_EQ(parse_lustre_layout(bytes), std::nullopt);
}

TEST(Lustre, TheLayoutThatWeAskFor) {
  EXPECT_EQ(lustre_layout({2U << 20, 6}), plain_layout(2U << 20, 0xFFFF0006).substr(0, 32));
  EXPECT_EQ(lustre_layout({1000, 6}), plain_layout(0, 0xFFFF0006).substr(0, 32));
}

TEST(Hints, TheFileOverridesTheServerWhichOverridesUs) {
  const Hints hints =
      merge_hints({{"cb_nodes", "2"}, {"romio_ds_write", "enable"}}, {{"cb_nodes", "4"}, {"cray_own", "1"}});
  EXPECT_EQ(hints.at("cb_nodes"), "4");
  EXPECT_EQ(hints.at("cray_own"), "1");
  EXPECT_EQ(hints.at("romio_ds_write"), "enable");
  EXPECT_EQ(hints.at("romio_cb_write"), "disable");
}

TEST(Hints, AlignmentIsTakenOutOfTheEnvironment) {
  EXPECT_EQ(without_alignment_hints("a=1; nc_var_align_size=4;b=2;nc_header_align_size=8"), "a=1;b=2");
}

TEST(RangeSet, AgreesWithASetOfFlags) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    RangeSet set;
    std::vector<bool> flags(80);
    for (int i = 0; i < trial % 20; ++i) {
      const std::uint64_t begin = random() % 70;
      const std::uint64_t end = begin + random() % 10;
      set.insert({begin, end});
      std::fill_n(flags.begin() + static_cast<std::ptrdiff_t>(begin), end - begin, true);
    }
    const proto::Range within{random() % 50, 30 + random() % 50};
    Ranges expected;
    for (std::uint64_t i = within.begin; i < within.end; ++i) {
      if (!flags[i] && !expected.empty() && expected.back().end == i) {
        ++expected.back().end;
      } else if (!flags[i]) {
        expected.push_back({i, i + 1});
      }
    }
    ASSERT_EQ(set.missing(within), expected) << trial;
  }
}

TEST(RangeSet, RecordsInOrderCostOneRange) {
  RangeSet set;
  for (std::uint64_t record = 0; record < 1000; ++record) {
    set.insert({record * 7, record * 7 + 7});
  }
  EXPECT_EQ(set.ranges(), 1U);
}

TEST(Slabs, RunsAndHull) {
  const proto::Shape shape{4, 3, 5};
  EXPECT_EQ(runs_of(shape, {{1, 1, 0}, {2, 2, 5}, {2, 1, 1}}, 2), (Ranges{{20, 30}, {50, 60}}));
  EXPECT_EQ(runs_of(shape, {{0, 0, 1}, {1, 1, 2}, {1, 1, 3}}, 2), (Ranges{{1, 2}, {4, 5}}));
  EXPECT_EQ(runs_of(shape, {{0, 0, 0}, {4, 3, 1}, {1, 1, 1}}, 11), std::nullopt);
  EXPECT_EQ(hull_of(shape, {{1, 1, 0}, {2, 2, 5}, {2, 1, 1}}), (proto::Range{20, 60}));
  EXPECT_EQ(runs_of({}, {}, 1), (Ranges{{0, 1}}));
}

TEST(Pool, EvictsTheLeastRecentlyUsed) {
  struct Counter final : Pool::Member {
    int evicted = 0;
    void evict() noexcept override { ++evicted; }
  };
  std::array<Counter, 3> files;
  Pool pool(2);
  for (const std::size_t used : {0, 1, 0, 2, 0}) {
    pool.use(files.at(used));
  }
  EXPECT_EQ((std::array{files[0].evicted, files[1].evicted, files[2].evicted}), (std::array{0, 1, 0}));
}

}  // namespace
}  // namespace millrace::server
