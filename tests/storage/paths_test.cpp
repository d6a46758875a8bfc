// Names, drafts, writers and the pool.

#include <sys/stat.h>
#include <unistd.h>

#include "proto/errors.hpp"
#include "tests/storage/fixture.hpp"

namespace millrace::test {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;
constexpr VariableId v{0};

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
  EXPECT_EQ(listing(), (Names{"out.nc", "out.nc.partial"}));
  file->close();
  EXPECT_EQ(dumped(path, "v"), (Values{3, 4}));
  EXPECT_EQ(listing(), Names{"out.nc"});
  EXPECT_EQ(fs::status(path).permissions(), fs::perms{0640});
}

TEST_P(Paths, AHistoryFileIsPublishedAtItsFirstSync) {
  const auto file = create(path, {.publish_at_sync = true});
  write(*file, add_series(*file, 2), 0, {1, 2});
  EXPECT_EQ(listing(), Names{"out.nc.partial"});
  file->sync();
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
  server::Storage other(team(), {}, 1U << 20);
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
  std::vector<std::unique_ptr<StoredFile>> files;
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
  EXPECT_TRUE(fails([&] { file->close(); }, ErrorCode::not_found, {path}));
  EXPECT_EQ(storage->open_files(), 0U);
}

}  // namespace
}  // namespace millrace::test
