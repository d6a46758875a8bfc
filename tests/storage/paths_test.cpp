// Names, drafts, writers and the pool; and the parts of storage that need no file.

#include <sys/stat.h>
#include <unistd.h>

#include <random>

#include "proto/base/errors.hpp"
#include "server/storage/backend/mpi_io.hpp"
#include "server/storage/file_systems/lustre_layout.hpp"
#include "server/storage/files/lock_reach.hpp"
#include "server/storage/pool.hpp"
#include "server/storage/values/unflushed_writes.hpp"
#include "server/storage/values/written_ranges.hpp"
#include "tests/storage/fixture.hpp"

namespace millrace::test {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

using Paths = StorageTest;
INSTANTIATE_TEST_SUITE_P(Contract, Paths, both_libraries, format_name);

TEST_P(Paths, TheFormerFileStaysUntilClose) {
  make_series(path, {1, 2});
  on_first([&] { fs::permissions(path, fs::perms{0640}); });
  const auto file = create(path);
  write(*file, add_series(*file, 2), 0, {3, 4});
  file->sync();
  EXPECT_EQ(dumped(path, "v"), (Values{1, 2}));
  EXPECT_EQ(dumped(draft, "v"), (Values{3, 4}));
  EXPECT_EQ(listing(), (Names{"out.nc", "out.nc.partial", "out.nc.partial.journal"}));
  file->close();
  EXPECT_EQ(dumped(path, "v"), (Values{3, 4}));
  EXPECT_EQ(listing(), Names{"out.nc"});
  EXPECT_EQ(fs::status(path).permissions(), fs::perms{0640});
}

TEST_P(Paths, AHistoryFileIsPublishedAtItsFirstSync) {
  const auto file = create(path, {.publish_at_sync = true});
  write(*file, add_series(*file, 2), 0, {1, 2});
  EXPECT_EQ(listing(), (Names{"out.nc.partial", "out.nc.partial.journal"}));
  file->sync();
  EXPECT_EQ(listing(), (Names{"out.nc", "out.nc.journal"}));
  EXPECT_EQ(dumped(path, "v"), (Values{1, 2}));
  write(*file, v, 1, {3, 4});
  EXPECT_EQ(file->abandon(), path);
  EXPECT_EQ(dumped(path, "v"), counting(1, 4));
}

TEST_P(Paths, AnAbandonedDraftIsValidAndCanBeReplaced) {
  const auto file = create(path);
  write(*file, add_series(*file, 2), 0, {1, 2});
  add_variable(*file, "late", {DimensionId{1}});
  EXPECT_EQ(file->abandon(), draft);
  EXPECT_EQ(dumped(draft, "v"), (Values{1, 2}));
  EXPECT_EQ(dumped(draft, "late"), Values(2, fill));
  EXPECT_TRUE(fails([&] { open(path, Mode::read); }, ErrorCode::not_found, {path, "out.nc.partial"}));
  make_series(path, {5});
  EXPECT_EQ(listing(), Names{"out.nc"});
}

TEST_P(Paths, NoClobberSparesAFileThatIsThereOrComesLater) {
  const auto file = create(path, {.clobber = false});
  save(path, "precious");
  EXPECT_TRUE(fails([&] { file->close(); }, ErrorCode::exists, {path}));
  EXPECT_TRUE(fails([&] { create(path, {.clobber = false}); }, ErrorCode::exists, {path, "File exists"}));
  EXPECT_EQ(contents_of(path), "precious");
}

TEST_P(Paths, OneWriterHoweverThePathIsSpelled) {
  on_first([&] {
    fs::create_directory(directory / "sub");
    fs::create_directory_symlink(directory, directory / "here");
    fs::create_symlink("out.nc", directory / "link.nc");
  });
  const auto file = create(directory / "link.nc");
  for (const fs::path& alias : {path, directory / "sub/../out.nc", directory / "here/./out.nc", draft}) {
    EXPECT_TRUE(fails([&] { create(alias); }, ErrorCode::denied, {alias, "open for writing"}));
    EXPECT_TRUE(fails([&] { open(alias, Mode::append); }, ErrorCode::denied, {alias}));
  }
  write(*file, add_series(*file, 1), 0, {9});
  file->close();
  EXPECT_TRUE(fs::is_symlink(directory / "link.nc"));
  EXPECT_EQ(dumped(path, "v"), Values{9});
}

TEST_P(Paths, AnotherServerIsLockedOutEvenAfterEviction) {
  restart({.open_files = 1});
  server::Storage other(group(), {}, 1U << 20);
  make_series(path, {1});
  for (const bool appending : {false, true}) {
    const auto file = appending ? open(path, Mode::append) : create(path);
    make_series(directory / "evictor.nc", {1});
    EXPECT_TRUE(fails([&] { other.create(path, {}); }, ErrorCode::denied, {path, "locked"}));
    EXPECT_TRUE(fails([&] { other.open(path, Mode::append, {}); }, ErrorCode::denied, {path, "locked"}));
    file->close();
    other.open(path, Mode::append, {})->close();
  }
}

TEST_P(Paths, OddCharacters) {
  on_first([&] { fs::create_directory(directory / "ufs:run 1"); });
  for (const char* name : {"h_00:00:00.nc", "with space.nc", "Tromsø 海.nc", "ufs:run 1/it's %s {}.nc"}) {
    make_series(directory / name, {1, 2});
    const auto file = open(directory / name, Mode::append);
    write(*file, v, 1, {3, 4});
    file->close();
    on_first([&] { fs::rename(directory / name, path); });
    EXPECT_EQ(dumped(path, "v"), counting(1, 4)) << name;
  }
  EXPECT_EQ(listing(), (Names{"out.nc", "ufs:run 1"}));
}

TEST_P(Paths, ThatCannotBeFiles) {
  const fs::path missing = directory / "no/such/out.nc";
  const fs::path pipe = directory / "pipe";
  on_first([&] { ::mkfifo(pipe.c_str(), 0600); });
  EXPECT_TRUE(fails([&] { create(missing); }, ErrorCode::not_found,
                    {"cannot create '" + missing.string() + "': No such file or directory"}));
  EXPECT_TRUE(fails([&] { create(pipe / "out.nc"); }, ErrorCode::not_found, {pipe, "Not a directory"}));
  EXPECT_TRUE(fails([&] { create(directory / std::string(300, 'n')); }, ErrorCode::invalid, {"too long"}));
  EXPECT_TRUE(fails([&] { create("out.nc"); }, ErrorCode::invalid, {"absolute"}));
  for (const fs::path& place : {directory, directory / "", pipe}) {
    const std::string reason = place == pipe ? "not a regular file" : "Is a directory";
    EXPECT_TRUE(fails([&] { create(place); }, ErrorCode::invalid, {place, reason}));
    EXPECT_TRUE(fails([&] { open(place, Mode::read); }, ErrorCode::invalid, {place, reason}));
  }
  EXPECT_EQ(listing(), Names{"pipe"});
  EXPECT_EQ(storage->open_files(), 0U);
}

TEST_P(Paths, AnUnwritableDirectory) {
  constexpr uid_t nobody = 65534;
  const uid_t user = ::geteuid();
  on_first([&] { fs::permissions(directory, fs::perms{0555}); });
  if (user == 0 && ::seteuid(nobody) != 0) {
    GTEST_SKIP() << "root may write anywhere, and cannot become another user here";
  }
  const auto result =
      fails([&] { create(path); }, ErrorCode::denied, {path.string() + "': Permission denied"});
  EXPECT_EQ(::seteuid(user), 0);
  EXPECT_TRUE(result);
  on_first([&] { fs::permissions(directory, fs::perms{0700}); });
}

TEST_P(Paths, AHintThatMpiCannotHold) {
  EXPECT_TRUE(fails(
      [&] {
        create(path, {.hints = {{std::string(300, 'k'), "1"}}});
      },
      ErrorCode::invalid, {path, "hint"}));
  EXPECT_EQ(listing(), Names{});
}

std::ptrdiff_t descriptors() {
  return std::distance(fs::directory_iterator("/proc/self/fd"), {});
}

TEST_P(Paths, ManyFilesGoThroughASmallPool) {
  restart({.open_files = 2});
  std::vector<std::unique_ptr<CrashSafeFile>> files;
  std::ptrdiff_t when_full = 0;
  for (int i = 0; i < 10; ++i) {
    files.push_back(create(directory / proto::concat(i, ".nc")));
    write(*files.back(), add_series(*files.back(), 2), 0, {i, 0});
    write(*files.back(), v, 1, {i, 1});
    when_full = i == 1 ? descriptors() : when_full;
  }
  for (int i = 0; i < 10; ++i) {
    write(*files[i], v, 2, {i, 2});
  }
  EXPECT_LE(descriptors(), when_full);
  EXPECT_EQ(storage->open_files(), 2U);
  EXPECT_EQ(storage->evictions(), 18U);
  for (int i = 0; i < 10; ++i) {
    files[i]->close();
    EXPECT_EQ(dumped(directory / proto::concat(i, ".nc"), "v"), (Values{i, 0, i, 1, i, 2}));
  }
  EXPECT_EQ(storage->open_files(), 0U);
}

TEST_P(Paths, AnEvictedReaderNeverReadsAnotherFile) {
  restart({.open_files = 1});
  make_series(path, {1, 2});
  const auto reader = open(path, Mode::read);
  make_series(directory / "evictor.nc", {0});
  EXPECT_EQ(read(*reader, v, 0), (Values{1, 2}));
  make_series(path, {3, 4});
  EXPECT_TRUE(fails([&] { read(*reader, v, 0); }, ErrorCode::storage, {path, "replaced"}));
  reader->close();
}

TEST_P(Paths, ADraftThatSomebodyRemovedIsNotASuccess) {
  const auto file = create(path);
  write(*file, add_series(*file, 2), 0, {1, 2});
  on_first([&] { fs::remove(draft); });
  if (std::getenv("MILLRACE_TEST_DIRECTORY") != nullptr) {
    EXPECT_THROW(file->close(), Error);  // a distributed file system may first call the descriptor stale
  } else {
    EXPECT_TRUE(fails([&] { file->close(); }, ErrorCode::not_found, {path}));
  }
  EXPECT_EQ(storage->open_files(), 0U);
}

using namespace server;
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
  EXPECT_EQ(parse_lustre_layout(plain_layout(65536, 0xFFFF)), (Striping{65536, all_targets}));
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

std::string asked_layout(std::uint32_t size, std::uint32_t count) {
  return plain_layout(size, 0xFFFF0000 | count).substr(0, 32);
}

TEST(Lustre, TheLayoutThatWeAskFor) {
  EXPECT_EQ(lustre_request({2U << 20, 6}, "").layout, asked_layout(2U << 20, 6));
  EXPECT_EQ(lustre_request({2U << 20, all_targets}, "").layout, asked_layout(2U << 20, 0xFFFF));
  EXPECT_EQ(lustre_request({0, 6}, plain_layout(4U << 20, 2)).layout, asked_layout(4U << 20, 6));
  for (const std::uint64_t unasked : {0, 1}) {
    const LustreRequest request = lustre_request({.size = unasked, .count = 0}, plain_layout(4U << 20, 2));
    EXPECT_FALSE(request.layout);
    EXPECT_EQ(request.warning, "");
  }
}

TEST(Lustre, ASizeAloneKeepsTheTargetsOfTheDirectory) {
  EXPECT_EQ(lustre_request({2U << 20, 0}, plain_layout(1U << 20, 8)).layout, asked_layout(2U << 20, 8));
  EXPECT_EQ(lustre_request({2U << 20, 0}, plain_layout(0, 0xFFFF)).layout, asked_layout(2U << 20, 0xFFFF));
  for (const std::string& directory :
       {progressive_layout({plain_layout(1U << 20, 1), plain_layout(4U << 20, 8)}), std::string()}) {
    const LustreRequest request = lustre_request({.size = 2U << 20, .count = 0}, directory);
    EXPECT_FALSE(request.layout);
    EXPECT_NE(request.warning.find("without a stripe count"), std::string::npos);
  }
}

TEST(Lustre, AnImpossibleSizeIsWarnedOf) {
  const LustreRequest request = lustre_request({.size = 100000, .count = 6}, plain_layout(1U << 20, 1));
  EXPECT_EQ(request.layout, asked_layout(1U << 20, 6));
  EXPECT_NE(request.warning.find("64 KiB"), std::string::npos);
}

TEST(Lustre, WritersFollowTargetsOnlyWhereCutsAreItsStripes) {
  const FoundStriping lustre{.striping = {.size = 1U << 20, .count = 8}, .named = true};
  EXPECT_EQ(striping_to_follow(lustre, {}), (Striping{1U << 20, 8}));
  EXPECT_EQ(striping_to_follow(lustre, {0, 4}), (Striping{1U << 20, 8}));
  EXPECT_EQ(striping_to_follow(lustre, {2U << 20, 4}), (Striping{2U << 20, 0}));
  const FoundStriping unknown{.striping = {.size = 1U << 20}};
  EXPECT_EQ(striping_to_follow(unknown, {65536, 4}), (Striping{65536, 4}));
  EXPECT_EQ(striping_to_follow(unknown, {1, 4}), (Striping{1, 0}));
  EXPECT_EQ(striping_to_follow(unknown, {0, all_targets}), (Striping{1U << 20, 0}));
}

TEST(Lustre, EachTargetHasWritersOfItsOwnAndEveryAggregatorWrites) {
  for (std::uint32_t targets = 2; targets <= 9; ++targets) {
    for (std::uint32_t aggregators = 2; aggregators <= 20; ++aggregators) {
      std::map<std::uint32_t, std::set<std::uint32_t>> writers;
      std::map<std::uint32_t, std::set<std::uint32_t>> written;
      for (std::uint32_t stripe = 0; stripe < 200; ++stripe) {
        const std::uint32_t writer = writer_of_stripe(stripe, targets, aggregators);
        writers[stripe % targets].insert(writer);
        written[writer].insert(stripe % targets);
      }
      EXPECT_EQ(written.size(), aggregators);
      EXPECT_EQ(written.rbegin()->first, aggregators - 1);
      for (const auto& [one, its] : aggregators <= targets ? writers : written) {
        EXPECT_EQ(its.size(), 1U) << targets << " targets, " << aggregators << " aggregators";
      }
    }
  }
}

TEST(Locks, AreTrustedOnlyWhereTheyAreKnownToReachAllNodes) {
  EXPECT_TRUE(locks_reach_all_nodes("lustre", "rw,flock,lazystatfs"));
  EXPECT_FALSE(locks_reach_all_nodes("lustre", "rw,localflock"));
  EXPECT_FALSE(locks_reach_all_nodes("lustre", "rw,noflock"));
  EXPECT_TRUE(locks_reach_all_nodes("nfs4", "rw,local_lock=none"));
  EXPECT_FALSE(locks_reach_all_nodes("nfs", "rw,nolock,local_lock=all"));
  EXPECT_FALSE(locks_reach_all_nodes("beegfs", "rw"));
}

TEST(Hints, TheStandardOnesAskForStripes) {
  const StorageSettings server{.stripe_count = 2,
                               .hints = {{"striping_unit", "65536"}, {"striping_factor", "3"}}};
  EXPECT_EQ(wanted_striping({}, server), (Striping{65536, 2}));
  EXPECT_EQ(wanted_striping({.hints = {{"striping_factor", " -1 "}}}, server),
            (Striping{65536, all_targets}));
  EXPECT_EQ(wanted_striping({.stripe_size = 512, .hints = {{"striping_unit", "64"}}}, server),
            (Striping{512, 2}));
  EXPECT_EQ(wanted_striping({.hints = {{"striping_unit", "1M"}}}, server), (Striping{65536, 2}));
  EXPECT_EQ(wanted_striping({.hints = {{"striping_unit", " "}}}, server), (Striping{65536, 2}));
}

TEST(Hints, TheFileOverridesTheServerWhichOverridesUs) {
  const Hints hints =
      merge_hints({{"cb_nodes", "2"}, {"romio_ds_write", "enable"}}, {{"cb_nodes", "4"}, {"cray_own", "1"}});
  EXPECT_EQ(hints.at("cb_nodes"), "4");
  EXPECT_EQ(hints.at("cray_own"), "1");
  EXPECT_EQ(hints.at("romio_ds_write"), "enable");
  EXPECT_EQ(hints.at("romio_cb_write"), "disable");
  EXPECT_EQ(hints.at("nc_driver"), "mpiio");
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
      set.insert({.begin = begin, .end = end});
      std::fill_n(flags.begin() + static_cast<std::ptrdiff_t>(begin), end - begin, true);
    }
    const proto::Range within{.begin = random() % 50, .end = 30 + random() % 50};
    Ranges expected;
    for (std::uint64_t i = within.begin; i < within.end; ++i) {
      if (!flags[i] && !expected.empty() && expected.back().end == i) {
        ++expected.back().end;
      } else if (!flags[i]) {
        expected.push_back({.begin = i, .end = i + 1});
      }
    }
    ASSERT_EQ(set.missing(within), expected) << trial;
  }
}

TEST(RangeSet, RecordsInOrderCostOneRange) {
  RangeSet set;
  for (std::uint64_t record = 0; record < 1000; ++record) {
    set.insert({.begin = record * 7, .end = record * 7 + 7});
  }
  EXPECT_EQ(set.ranges(), 1U);
}

TEST(Region, RunsAndHull) {
  const auto runs_of = [](const proto::Region& region) {
    Ranges runs;
    region.for_each_run([&](proto::Range run) { runs.push_back(run); });
    return runs;
  };
  const proto::Shape shape{4, 3, 5};
  const proto::Region rows(shape, {.start = {1, 1, 0}, .count = {2, 2, 5}, .stride = {2, 1, 1}});
  EXPECT_EQ(runs_of(rows), (Ranges{{20, 30}, {50, 60}}));
  EXPECT_EQ(rows.hull(), (proto::Range{20, 60}));
  EXPECT_EQ(rows.position_of(12), 52U);
  EXPECT_EQ(rows.elements_before(40), 10U);
  EXPECT_EQ(runs_of({shape, {.start = {0, 0, 1}, .count = {1, 1, 2}, .stride = {1, 1, 3}}}),
            (Ranges{{1, 2}, {4, 5}}));
  EXPECT_EQ(runs_of({proto::Shape(), proto::Slab()}), (Ranges{{0, 1}}));
}

TEST(UnflushedWrites, OnlyAggregatorZeroMayUseWhatItAloneWrote) {
  using By = server::UnflushedWrites::By;
  const VariableId variable{1};
  server::UnflushedWrites unflushed;
  unflushed.note_elements(variable, {.begin = 0, .end = 4}, By::first_aggregator);
  unflushed.note_elements(variable, {.begin = 8, .end = 12}, By::any_aggregator);
  EXPECT_FALSE(unflushed.has_other_writer(variable, {.begin = 0, .end = 8}, By::first_aggregator));
  EXPECT_TRUE(unflushed.has_other_writer(variable, {.begin = 0, .end = 9}, By::first_aggregator));
  EXPECT_TRUE(unflushed.has_other_writer(variable, {.begin = 3, .end = 8}, By::any_aggregator));
  EXPECT_FALSE(unflushed.has_other_writer(variable, {.begin = 4, .end = 8}, By::any_aggregator));
  EXPECT_FALSE(unflushed.has_other_writer(VariableId{0}, {.begin = 0, .end = 12}, By::any_aggregator));
  unflushed.clear_elements();
  EXPECT_FALSE(unflushed.has_other_writer(variable, {.begin = 0, .end = 12}, By::any_aggregator));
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
}  // namespace millrace::test
