#include <gtest/gtest.h>

#include "server/steps/shared_flushes.hpp"
#include "tests/unit/messages.hpp"

namespace millrace::test {
namespace {

// A letter is a call: 'a' and 'b' sync two files, 'A' and 'B' do so in the background, 'c' closes the first
// file, 'w' writes, 'r' reads and 'o' opens. The result has '^' under each sync that leaves its flush.
std::string unflushed(const std::string& calls) {
  const auto sync = [](std::uint64_t file, bool background) {
    return proto::call_of(proto::FileId{file}, wire::FileAction::SYNC, background);
  };
  const std::map<char, wire::Call> requests{{'a', sync(0, false)},
                                            {'b', sync(1, false)},
                                            {'A', sync(0, true)},
                                            {'B', sync(1, true)},
                                            {'c', proto::call_of({}, wire::FileAction::CLOSE, true)},
                                            {'w', proto::call_of(transfer_request(Type::int8, false))},
                                            {'o', create_call("/a.nc")},
                                            {'r', proto::call_of(transfer_request(Type::int8, true))}};
  server::StepInput step;
  for (const char letter : calls) {
    step.items.emplace_back(server::StepCall{.number = step.items.size(),
                                             .call = std::make_shared<wire::Call>(requests.at(letter))});
  }
  std::string marks(calls.size(), ' ');
  for (const std::uint64_t call : server::syncs_with_later_flush(step)) {
    marks[call] = '^';
  }
  return marks;
}

TEST(SharedFlushes, OnlyTheLastSyncOrCloseOfAFileFlushes) {
  EXPECT_EQ(unflushed("AwAwAw"), "^ ^   ");
  EXPECT_EQ(unflushed("AwAwc"), "^ ^  ");
  EXPECT_EQ(unflushed("abwabwab"), "^^ ^^   ");
}

TEST(SharedFlushes, BackgroundSyncsOfTwoFilesKeepTheirOrder) {
  EXPECT_EQ(unflushed("ABAB"), "    ");
  EXPECT_EQ(unflushed("AABBAA"), "^ ^ ^ ");
  EXPECT_EQ(unflushed("AbA"), "   ");
}

TEST(SharedFlushes, AReaderFindsWhatWasSyncedBeforeIt) {
  EXPECT_EQ(unflushed("aoaraa"), "    ^ ");
}

}  // namespace
}  // namespace millrace::test
