// What a client foresees of a model's reads, and what it keeps.
#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "clientlib/core/connection/staging.hpp"
#include "clientlib/core/reading/read_cache.hpp"
#include "clientlib/core/reading/read_order.hpp"
#include "tests/unit/messages.hpp"
#include "tests/unit/property.hpp"

namespace millrace::test {
namespace {

using client::ReadCache;
using client::ReadOrder;
using client::RecordId;
using proto::DimensionId;
using proto::VariableId;
using Reads = std::vector<RecordId>;

constexpr std::uint32_t variables = 60;
constexpr std::uint32_t records = 6;

// Every sixth variable is large.
ReadOrder order_of_history() {
  proto::Schema schema(Format::cdf5);
  schema.apply(proto::Dimension{.name = "time", .length = 0, .unlimited = true});
  schema.apply(proto::Dimension{.name = "few", .length = 10});
  schema.apply(proto::Dimension{.name = "many", .length = 100000});
  for (std::uint32_t number = 0; number < variables; ++number) {
    schema.apply(proto::Variable{.name = "v" + std::to_string(number),
                                 .type = Type::float32,
                                 .dimensions = {DimensionId{0}, DimensionId{number % 6 == 0 ? 2U : 1U}}});
  }
  schema.lengthen(DimensionId{0}, records);
  ReadOrder order(schema);
  for (std::uint32_t number = 0; number < variables; ++number) {
    order.set_readable(VariableId{number}, true);
  }
  return order;
}

Reads by_record(const std::vector<std::uint32_t>& order) {
  Reads reads;
  for (std::uint32_t record = 0; record < records; ++record) {
    for (const std::uint32_t variable : order) {
      reads.push_back({.variable = VariableId{variable}, .record = record});
    }
  }
  return reads;
}

std::vector<std::uint32_t> all_variables() {
  std::vector<std::uint32_t> order;
  for (std::uint32_t variable = 0; variable < variables; ++variable) {
    order.push_back(variable);
  }
  return order;
}

Reads first_guesses(ReadOrder& order, std::size_t most) {
  Reads guesses;
  order.foresee([&](RecordId guess) { return guesses.size() < most && (guesses.push_back(guess), true); });
  return guesses;
}

// The reads, from the `settled`-th on, that were not the first guess after the one before.
std::size_t surprises(const Reads& reads, std::size_t settled) {
  ReadOrder order = order_of_history();
  std::size_t count = 0;
  for (std::size_t i = 0; i < reads.size(); ++i) {
    count += i >= settled && first_guesses(order, 1) != Reads{reads[i]} ? 1 : 0;
    order.note(reads[i]);
  }
  return count;
}

TEST(ReadOrder, FollowsTheUsualOrdersBothWays) {
  Reads reads = by_record(all_variables());
  EXPECT_EQ(surprises(reads, 1), 0U);
  EXPECT_EQ(surprises({reads.rbegin(), reads.rend()}, 2), 0U);
  std::ranges::sort(reads);
  EXPECT_EQ(surprises(reads, 2), 0U);
  EXPECT_EQ(surprises({reads.rbegin(), reads.rend()}, records + 1), 0U);
  std::erase_if(reads, [](RecordId read) { return read.record == 0 || read.record > 3; });
  EXPECT_EQ(surprises(reads, 4), 0U);
}

TEST(ReadOrder, OffersVariablesWithoutRecordsOnce) {
  proto::Schema schema(Format::cdf5);
  for (const char* name : {"a", "b", "c"}) {
    schema.apply(proto::Variable{.name = name, .type = Type::float32});
  }
  ReadOrder order(schema);
  for (std::uint32_t number = 0; number < 3; ++number) {
    order.set_readable(VariableId{number}, true);
  }
  order.note({.variable = VariableId{1}});
  EXPECT_EQ(first_guesses(order, 100), (Reads{{.variable = VariableId{2}}, {.variable = VariableId{0}}}));
}

TEST(ReadOrder, FollowsAnyChoiceOfVariablesFromItsSecondRecordOn) {
  for_each_seed(50, [](Dice& dice) {
    std::vector<std::uint32_t> order = all_variables();
    dice.shuffle(order);
    order.resize(dice.between(2, variables));
    EXPECT_EQ(surprises(by_record(order), order.size() + 2), 0U);
  });
}

TEST(ReadOrder, OffersARandomReaderAllThatIsUnreadOnceWithTheSmallFirst) {
  ReadOrder order = order_of_history();
  order.set_readable(VariableId{7}, false);
  std::set<RecordId> unread;
  for (const RecordId read : by_record(all_variables())) {
    if (read.variable != VariableId{7}) {
      unread.insert(read);
    }
  }
  for (const RecordId read : {RecordId{.variable = VariableId{9}, .record = 4},
                              {.variable = VariableId{30}, .record = 1},
                              {.variable = VariableId{2}, .record = 5}}) {
    order.note(read);
    unread.erase(read);
  }
  ASSERT_FALSE(order.is_regular());
  Reads guesses = first_guesses(order, 100);
  std::ranges::copy(first_guesses(order, 1000), std::back_inserter(guesses));
  EXPECT_TRUE(
      std::ranges::is_partitioned(guesses, [](RecordId guess) { return index_of(guess.variable) % 6 != 0; }));
  std::ranges::sort(guesses);
  EXPECT_TRUE(std::ranges::equal(guesses, unread));
}

wire::Transfer read_of(std::uint64_t record, Type type) {
  wire::Transfer read = transfer_request(type, true);
  read.set_record(record);
  return read;
}

TEST(ReadCache, DropsWhatWasWantedLongestAgoAndNothingNewer) {
  const auto key = [](std::uint64_t record) { return ReadCache::Key{.record = {.record = record}}; };
  ReadCache cache;
  cache.set_budget(400);
  for (std::uint64_t record = 0; record < 3; ++record) {
    cache.extend(cache.add(read_of(record, Type::int8), 50), key(10 + record).record);
  }
  ASSERT_TRUE(cache.can_keep(100));
  cache.keep({}, {}, std::string(100, 'x'));
  EXPECT_FALSE(cache.has_room(1));
  cache.begin_plan();
  EXPECT_TRUE(cache.want(key(0)));
  cache.make_room(301);
  EXPECT_FALSE(cache.has_room(1));
  cache.make_room(300);
  EXPECT_TRUE(cache.has_room(200));
  EXPECT_FALSE(cache.can_keep(1));
  EXPECT_EQ(cache.take(key(10))->place, 1U);
  EXPECT_FALSE(cache.take(key(10)) || cache.want(key(11)) || cache.has_room(201));
  EXPECT_TRUE(cache.take(key(0)) && cache.has_room(300));
  cache.drop(proto::FileId{});
  EXPECT_TRUE(cache.has_room(400) && cache.kept({}, {}) == nullptr);
}

TEST(ReadCache, KeepsARecordThatWasFetchedAgainWhenItsFirstBundleIsDropped) {
  ReadCache cache;
  cache.set_budget(150);
  cache.extend(cache.add(read_of(0, Type::int8), 50), {.record = 1});
  ASSERT_TRUE(cache.take({}));
  cache.begin_plan();
  cache.add(read_of(0, Type::int16), 50);
  cache.make_room(50);
  EXPECT_FALSE(cache.want({.record = {.record = 1}}));
  EXPECT_EQ(cache.take({}).value().read_as, Type::int16);
}

TEST(ReadCache, FreesTheRoomOfWhatWasReadFromABundleAndKeepsTheRest) {
  const auto key = [](std::uint64_t record) { return ReadCache::Key{.record = {.record = record}}; };
  ReadCache cache;
  cache.set_budget(800);
  const auto bundle = cache.add(read_of(0, Type::int8), 100);
  for (std::uint64_t record = 1; record < 8; ++record) {
    cache.extend(bundle, key(record).record);
  }
  bundle->result = std::make_shared<client::ReadResult>(
      client::ReadResult{.replies = {{.segment = 1, .values = proto::Bytes::of("0011223344556677")},
                                     {.segment = 0, .values = proto::Bytes::of("01234567")}},
                         .over = true});
  std::uint64_t read = 0;
  for (const std::uint64_t record : {0, 5, 7, 2, 1, 6, 3}) {
    const ReadCache::Record taken = cache.take(key(record)).value();
    EXPECT_EQ(taken.result->replies.at(0).values.text().substr(2 * taken.place, 2),
              std::string(2, static_cast<char>('0' + record)));
    EXPECT_EQ(taken.result->replies.at(1).values.text().substr(taken.place, 1), std::to_string(record));
    cache.compact(taken.rest.value(), client::room_outside_staging);
    ++read;
    EXPECT_EQ(cache.has_room(200), read >= 2);
  }
  cache.drop_all();
  EXPECT_TRUE(cache.has_room(800) && !cache.has_room(801) && !cache.want(key(4)));
}

TEST(OpenReads, AReadThatIsGivenUpKeepsItsRoomUntilItIsAnsweredAndCarriedOut) {
  client::OpenReads reads;
  const proto::Piece piece{.position = {.call = 7}, .bytes = 1};
  const auto room = std::make_shared<std::byte>();
  reads.begin(7);
  reads.expect(7, 1);
  reads.requested(piece, room);
  reads.on_executed(8);
  EXPECT_EQ(room.use_count(), 2);
  wire::Parcel replies;
  replies.set_staged(true);
  proto::add_piece(replies, piece);
  reads.on_replies(replies, {});
  EXPECT_EQ(room.use_count(), 1);
}

TEST(OpenReads, ARankWithoutPiecesLearnsOfAFailureThatCameBeforeItAsked) {
  client::OpenReads reads;
  reads.begin(0);
  ASSERT_TRUE(reads.on_failure(0, {ErrorCode::range, "too large"}));
  reads.on_executed(1);
  const auto result = reads.expect(0, 0);
  EXPECT_TRUE(result->over && result->failure);
}

}  // namespace
}  // namespace millrace::test
