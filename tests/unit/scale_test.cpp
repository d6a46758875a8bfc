// The parts that keep a large job's cost from growing with its size.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "clientlib/core/connection/contact_polling.hpp"
#include "proto/base/arena.hpp"
#include "server/jobs/access_queue.hpp"
#include "server/sequencer/access_merging.hpp"
#include "server/sequencer/schedule.hpp"
#include "server/steps/storage_watchdog.hpp"

namespace millrace::test {
namespace {

using namespace std::chrono_literals;

wire::Access access_of(std::uint32_t rank, wire::Access::Kind kind = wire::Access::PUT,
                       std::uint64_t after = 0) {
  wire::Access access;
  access.set_kind(kind);
  to_wire(proto::Slab{.start = {rank + 5, 1}, .count = {1, 2}, .stride = {1, 3}}, access.mutable_slab());
  access.set_values(std::string(kind == wire::Access::PUT ? 744 : 0, 'v'));
  access.set_rank(rank);
  access.set_after(after);
  return access;
}

TEST(MergedAccesses, ThoseOfManyRanksBecomeOneForTheOtherAggregators) {
  std::vector<wire::Access> accesses;
  for (std::uint32_t rank = 0; rank < 100; ++rank) {
    accesses.insert(accesses.end(), {access_of(rank), access_of(rank, wire::Access::GET)});
  }
  accesses.push_back(access_of(7, wire::Access::PUT, 1));
  wire::Step step;
  for (const wire::Access& access : server::merge_accesses(accesses)) {
    *step.add_accesses() = access;
  }
  ASSERT_EQ(step.accesses_size(), 3);
  EXPECT_EQ(from_wire(step.accesses(0).slab()), (proto::Slab{{5, 1}, {100, 4}, {1, 1}}));
  EXPECT_EQ(step.accesses(0).parts_size(), 100);
  EXPECT_EQ(step.accesses(1).kind(), wire::Access::GET);
  EXPECT_FALSE(step.accesses(2).merged());
  const wire::Step for_others = server::without_values(step);
  for (const wire::Access& bare : for_others.accesses()) {
    EXPECT_TRUE(bare.parts().empty() && bare.values().empty());
  }
}

TEST(MergedAccesses, AMalformedSlabKeepsItsGroupApart) {
  std::vector<wire::Access> accesses;
  for (std::uint32_t rank = 0; rank < 20; ++rank) {
    accesses.push_back(access_of(rank));
  }
  accesses[3].mutable_slab()->set_count(0, UINT64_MAX);
  EXPECT_EQ(server::merge_accesses(accesses).size(), 20U);
}

TEST(AccessQueue, AGroupFitsTheWindowAndWaitsForTheAnswersToTheLast) {
  server::AccessQueue queue(3500);
  for (std::uint32_t rank = 1; rank <= 5; ++rank) {
    queue.push(access_of(rank, wire::Access::PUT, 2));
  }
  const proto::Progress later{.ready = {.call = 4, .round = 1}};
  EXPECT_TRUE(queue.take_group({.ready = {.call = 1, .round = 0}}).empty());
  EXPECT_EQ(queue.take_group(later).size(), 3U);
  for (int answers = 0; answers < 3; ++answers) {
    EXPECT_TRUE(queue.take_group(later).empty());
    EXPECT_EQ(queue.unhindered(later.ready), (proto::Position{.call = 2, .round = 0}));
    queue.note_answer();
  }
  EXPECT_EQ(queue.take_group(later).size(), 2U);
  EXPECT_EQ(queue.unhindered(later.ready), later.ready);
}

TEST(Schedule, AStepHoldsNoMorePutsThanAThirdOfTheAllowance) {
  server::Schedule schedule;
  for (std::uint32_t rank = 0; rank < 7; ++rank) {
    schedule.on(access_of(rank));
  }
  std::uint64_t steps = 0;
  for (const int expected : {3, 3, 1}) {
    EXPECT_EQ(schedule.step(9000, UINT64_MAX).value_or(wire::Step()).accesses_size(), expected);
    schedule.on(proto::Progress{.steps = ++steps});
  }
}

TEST(ContactPolling, AllRanksTogetherLookAboutAThousandTimesASecond) {
  for (const std::uint32_t size : {1U, 1000U, 10000U, 100000U}) {
    std::uint64_t looks = 0;
    for (std::uint32_t rank = 0; rank < size; ++rank) {
      client::ContactPolling polling(rank, size, 600s);
      for (auto waited = polling.next_pause(); waited < 300s; waited += polling.next_pause()) {
        ++looks;
      }
    }
    EXPECT_LT(looks / 300, 1100U) << size;
    EXPECT_GE(looks / 300, 9U) << size;
  }
}

TEST(StorageWatchdog, CountsFromTheLastByteThatAnyAggregatorMoved) {
  server::StorageWatchdog watchdog(80s);
  const proto::Instant began = proto::Instant() + 1h;
  EXPECT_FALSE(watchdog.look(server::RunningStep{began, 100}, began + 1s));
  EXPECT_TRUE(watchdog.look(server::RunningStep{began, 200}, began + 70s));
  EXPECT_FALSE(watchdog.look(server::RunningStep{began, 200}, began + 140s));
  EXPECT_EQ(watchdog.last_progress(), began + 70s);
  watchdog.note_work_elsewhere(began + 145s);
  EXPECT_FALSE(watchdog.look(server::RunningStep{began, 200}, began + 200s));
  EXPECT_EQ(watchdog.last_progress(), began + 145s);
}

bool is_resident(std::byte* page) {
  unsigned char state = 0;
  return ::mincore(page, 1, &state) == 0 && (state & 1U) != 0;
}

TEST(Arena, WhatItTakesElsewhereItGivesBackOfItsOwnAndAnExcessIsCounted) {
  constexpr std::size_t part = 256U << 10;
  proto::Arena arena(4 * part, proto::Arena::Sharing::none);
  std::vector<proto::Arena::Buffer> parts;
  for (int count = 0; count < 4; ++count) {
    std::memset(parts.emplace_back(arena.allocate(part)).get(), 1, part);
  }
  std::byte* const first = parts[0].get();
  parts[0] = parts[2] = nullptr;
  const proto::Arena::Buffer scattered = arena.allocate(2 * part);
  EXPECT_FALSE(is_resident(first) || is_resident(first + 2 * part));
  EXPECT_EQ(parts[1].get()[0], std::byte{1});
  EXPECT_EQ(arena.most_excess(), 0U);
  const proto::Arena::Buffer too_much = arena.allocate(2 * part);
  EXPECT_EQ(arena.most_excess(), 2 * part);
}

}  // namespace
}  // namespace millrace::test
